#include "tools/gyre/commands/job_output.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "services/common/text.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

bool Succeeded(const v1::Job& job) { return job.status() == v1::JOB_STATUS_SUCCEEDED; }

}  // namespace

std::string TabbedLine(std::initializer_list<std::string_view> fields) {
  std::string line;
  for (const std::string_view field : fields) absl::StrAppend(&line, Printable(field), "\t");
  line.back() = '\n';
  return line;
}

std::string OutcomeLine(const v1::Job& job) {
  return TabbedLine({job.id(), StatusName(job), Succeeded(job) ? job.result() : job.error()});
}

std::string RemarkOn(const v1::Job& job) {
  return IsWaiting(job) ? job.waiting_for() : job.error();
}

std::string SummaryLine(const v1::Job& job) {
  return TabbedLine({job.id(), StatusName(job), absl::StrCat(job.attempt()),
                     FormatTime(job.created()), job.kind(), job.key(), RemarkOn(job)});
}

std::string DescribeProgress(const v1::JobProgress& progress) {
  std::string text = absl::StrFormat("%.15g", progress.done());
  if (progress.total() > 0) absl::StrAppendFormat(&text, " of %.15g", progress.total());
  return progress.note().empty() ? text : absl::StrCat(text, ": ", progress.note());
}

std::string PrintableWithTabs(std::string_view line) {
  const auto escape = [](std::string* out, absl::string_view part) {
    *out += Printable({part.data(), part.size()});
  };
  return absl::StrJoin(absl::StrSplit(absl::string_view(line.data(), line.size()), '\t'), "\t",
                       escape);
}

std::string DescribeJob(const v1::Job& job) {
  std::string out;
  const auto add = [&out](const char* name, const std::string& value) {
    if (!value.empty()) absl::StrAppendFormat(&out, "%-9s %s\n", name, Printable(value));
  };
  add("id", job.id());
  add("kind", job.kind());
  add("key", job.key());
  add("group", job.group());
  add("parent", job.parent());
  add("status", absl::StrCat(StatusName(job), IsCancelling(job) ? " (asked to end)" : "",
                             job.unserved() ? " (no worker is connected for its kind)" : ""));
  add("waits for", job.waiting_for());
  add("attempt", absl::StrCat(job.attempt()));
  if (job.priority() != 0) add("priority", absl::StrCat(job.priority()));
  add("created", FormatTime(job.created()));
  if (job.has_started()) add("started", FormatTime(job.started()));
  add("worker", job.worker());
  if (job.has_progress()) add("progress", DescribeProgress(job.progress()));
  if (job.has_next_attempt()) add("next", FormatTime(job.next_attempt()));
  if (job.has_finished()) add("finished", FormatTime(job.finished()));
  for (const auto& [name, value] : SortedMetadata(job))
    add("metadata", absl::StrCat(name, "=", value));
  add("payload", job.payload());
  add("result", job.result());
  add("error", job.error());
  for (const v1::AttemptError& error : job.errors()) {
    add("history",
        absl::StrCat("attempt ", error.attempt(), " at ", FormatTime(error.time()),
                     error.worker().empty() ? "" : " on ", error.worker(), ": ", error.error()));
  }
  if (job.errors().empty() || job.errors().rbegin()->traceback().empty()) return out;
  const v1::AttemptError& last = *job.errors().rbegin();
  add("traceback", absl::StrCat("of attempt ", last.attempt()));
  for (const absl::string_view line :
       absl::StrSplit(absl::StripSuffix(last.traceback(), "\n"), '\n')) {
    absl::StrAppend(&out, "    ", PrintableWithTabs({line.data(), line.size()}), "\n");
  }
  return out;
}

void PrintWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  for (const std::string& warning : warnings) Complain(warning);
}

void UnservedNotice::Consider(const v1::Job& job) {
  if (job.unserved() && told_.insert(job.kind()).second) {
    Complain("no worker is connected for the kind " + Quoted(job.kind()) +
             "; its jobs wait until one is");
  }
}

}  // namespace gyre
