// `gyre list`, `gyre errors` and `gyre actors`.

#include "tools/gyre/commands/search_commands.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/json/job_check.h"
#include "services/protocol/error_counts.h"
#include "services/protocol/search_requests.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/flag_reader.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

constexpr uint64_t kMaxPageSize = 1000;

using Lines = absl::StatusOr<std::vector<std::string>>;

// `next_page` gives a line for each item, and leaves the next page's token in the request.
template <typename Request, typename NextPage>
absl::Status PrintPages(Request& request, uint64_t limit, const char* which, NextPage next_page) {
  if (absl::Status checked = SearchOf(request).status(); !checked.ok()) return checked;
  uint64_t room = limit == 0 ? UINT64_MAX : limit;
  do {
    // One past the limit shows whether any are left out.
    request.set_page_size(std::min(room, kMaxPageSize - 1) + 1);
    Lines lines = next_page();
    if (!lines.ok()) return lines.status();
    const bool too_many = lines->size() > room;
    if (too_many) lines->resize(room);
    if (absl::Status printed = Print(absl::StrJoin(*lines, "")); !printed.ok()) return printed;
    if (too_many) {
      Complain(absl::StrCat("these are the ", which, " ", limit, "; --limit 0 lists them all"));
      break;
    }
    room -= lines->size();
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

void WarnOfLacking(const v1::FindJobsResponse& page) {
  Complain(absl::StrCat(
      "a kernel does not answer, so jobs may be missing or out of date if their ids end in: ",
      absl::StrJoin(page.lacking_partitions(), " ", [](std::string* out, uint32_t partition) {
        absl::StrAppend(out, absl::Hex(partition, absl::kZeroPad2));
      })));
}

std::string ErrorCountLine(const v1::ErrorCount& errors) {
  return TabbedLine({absl::StrCat(errors.count()), errors.kind(), FormatTime(errors.last()),
                     errors.job(), errors.cause()});
}

std::string ActorLine(const v1::ActorSummary& actor) {
  return TabbedLine({actor.kind(), actor.key(), absl::StrCat(actor.state_bytes()),
                     absl::StrCat(actor.backlog()), actor.job()});
}

}  // namespace

absl::StatusOr<v1::JobFilter> ReadFilter(const FilterFlags& flags) {
  v1::JobFilter filter;
  FlagReader reader(filter);
  for (const auto& [field, text] : flags) reader.Read(field->flag, text, field->set);
  if (!reader.status().ok()) return reader.status();
  return filter;
}

absl::Status ListCommand(const ClientOptions& client, const FilterFlags& filter,
                         const ListFlags& flags) {
  absl::StatusOr<v1::JobFilter> wanted = ReadFilter(filter);
  if (!wanted.ok()) return wanted.status();
  v1::FindJobsRequest request;
  *request.mutable_filter() = *std::move(wanted);
  request.set_newest(flags.newest);
  // A person sees the warning, which a script might not.
  request.set_allow_partial(flags.partial || isatty(STDOUT_FILENO) != 0);
  bool warned = false;
  ServerApi api(client.server);
  return PrintPages(request, flags.limit, flags.newest ? "newest" : "oldest", [&]() -> Lines {
    const absl::StatusOr<v1::FindJobsResponse> page = api.FindJobs(request);
    if (!page.ok()) return page.status();
    if (!page->lacking_partitions().empty() && !std::exchange(warned, true)) WarnOfLacking(*page);
    request.set_page_token(page->next_page_token());
    std::vector<std::string> lines;
    for (const v1::Job& job : page->jobs()) lines.push_back(SummaryLine(job, client.json));
    return lines;
  });
}

absl::Status ErrorsCommand(const ClientOptions& client, const FilterFlags& filter) {
  absl::StatusOr<v1::JobFilter> wanted = ReadFilter(filter);
  if (!wanted.ok()) return wanted.status();
  v1::CountErrorsRequest request;
  *request.mutable_filter() = *std::move(wanted);
  if (absl::Status checked = SearchOf(request).status(); !checked.ok()) return checked;
  ServerApi api(client.server);
  ErrorCounts counts;
  do {
    const absl::StatusOr<v1::CountErrorsResponse> page = api.CountErrors(request);
    if (!page.ok()) return page.status();
    for (const v1::ErrorCount& errors : page->errors()) counts.Add(errors);
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  if (counts.size() == 0 && !client.json) Complain("no such job has an error");
  std::string out;
  for (const v1::ErrorCount& errors : counts.MostFrequentFirst()) {
    out += client.json ? ErrorCountAsJson(errors).Line() : ErrorCountLine(errors);
  }
  return Print(out);
}

absl::Status ActorsCommand(const ClientOptions& client, const std::string& kind,
                           const std::string& prefix, uint64_t limit) {
  if (absl::Status text = CheckUtf8("prefix", prefix); !text.ok()) return text;
  v1::FindActorsRequest request;
  request.set_kind(kind);
  request.set_prefix(prefix);
  ServerApi api(client.server);
  return PrintPages(request, limit, "first", [&]() -> Lines {
    const absl::StatusOr<v1::FindActorsResponse> page = api.FindActors(request);
    if (!page.ok()) return page.status();
    request.set_page_token(page->next_page_token());
    std::vector<std::string> lines;
    for (const v1::ActorSummary& actor : page->actors()) {
      lines.push_back(client.json ? ActorSummaryAsJson(actor).Line() : ActorLine(actor));
    }
    return lines;
  });
}

}  // namespace gyre
