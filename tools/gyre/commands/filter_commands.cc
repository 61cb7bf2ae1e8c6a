// `gyre list`, `gyre cancel` and `gyre retry`.

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/json/job_check.h"
#include "services/protocol/limits.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/submit/submitter.h"

namespace gyre {
namespace {

// The most that List returns, and that Cancel and Retry take.
constexpr size_t kBatchSize = 1000;

absl::StatusOr<v1::ListRequest> FirstPage(const JobFilter& filter) {
  const std::string kind = filter.kind.empty() ? "any" : filter.kind;
  if (absl::Status status = CheckActor(kind, filter.key); !status.ok()) return status;
  v1::ListRequest request;
  request.set_kind(filter.kind);
  request.set_key(filter.key);
  request.set_page_size(kBatchSize);
  if (!filter.status.empty()) {
    if (absl::Status status = FilterByStatus(filter.status, request); !status.ok()) return status;
  }
  return request;
}

absl::StatusOr<v1::ListResponse> ReadPage(ServerApi& api, const v1::ListRequest& request) {
  absl::StatusOr<v1::ListResponse> page = api.List(request);
  // An older server ignores `waiting`, and `cancel` must not take its scheduled jobs for those.
  if (page.ok() && request.waiting()) {
    auto& jobs = *page->mutable_jobs();
    jobs.erase(std::remove_if(jobs.begin(), jobs.end(), std::not_fn(IsWaiting)), jobs.end());
  }
  return page;
}

std::string LineFor(const ClientOptions& client, const v1::Job& job) {
  return client.json ? JobAsJson(job).Line() : SummaryLine(job);
}

struct Action {
  const char* verb;
  const char* participle;
  bool (*applies_to)(v1::JobStatus status);
  absl::StatusOr<ServerApi::Reports> (ServerApi::*call)(std::span<const std::string> ids);
};

bool IsUnfinished(v1::JobStatus status) {
  return status != v1::JOB_STATUS_SUCCEEDED && status != v1::JOB_STATUS_FAILED &&
         status != v1::JOB_STATUS_CANCELLED;
}

constexpr Action kCancel = {"cancel", "cancelled", IsUnfinished, &ServerApi::CancelJobs};
constexpr Action kForce = {"cancel", "cancelled", IsUnfinished, &ServerApi::ForceCancelJobs};

constexpr Action kRetry = {"retry", "retried",
                           [](v1::JobStatus status) {
                             return status == v1::JOB_STATUS_FAILED ||
                                    status == v1::JOB_STATUS_CANCELLED ||
                                    status == v1::JOB_STATUS_RETRYING;
                           },
                           &ServerApi::RetryJobs};

// One run of `cancel` or `retry`. It prints a line for each job that it has changed.
class Sweep {
 public:
  Sweep(const ClientOptions& client, const Action& action)
      : client_(client), action_(action), api_(client.server) {}

  absl::Status OverIds(const std::vector<std::string>& given) {
    std::vector<std::string> ids;
    absl::flat_hash_set<std::string> seen;
    for (const std::string& id : given) {
      if (absl::Status status = CheckUtf8("id", id); !status.ok()) return status;
      if (seen.insert(id).second) ids.push_back(id);
    }
    for (size_t i = 0; i < ids.size(); i += kBatchSize) {
      const auto batch = std::span(ids).subspan(i, std::min(kBatchSize, ids.size() - i));
      if (absl::Status status = Act(batch, /*listed=*/false); !status.ok()) return status;
    }
    return Conclude();
  }

  // Pages go by id, so a job that comes to match again is not met again.
  absl::Status OverMatches(v1::ListRequest request) {
    do {
      const absl::StatusOr<v1::ListResponse> page = ReadPage(api_, request);
      if (!page.ok()) return page.status();
      std::vector<std::string> ids;
      for (const v1::Job& job : page->jobs()) {
        if (action_.applies_to(job.status())) ids.push_back(job.id());
      }
      if (absl::Status status = Act(ids, /*listed=*/true); !status.ok()) return status;
      request.set_page_token(page->next_page_token());
    } while (!request.page_token().empty());
    if (changed_ + refused_ == 0) Complain(absl::StrCat("there is no such job to ", action_.verb));
    return Conclude();
  }

 private:
  absl::Status Act(std::span<const std::string> ids, bool listed) {
    if (ids.empty()) return absl::OkStatus();
    const absl::StatusOr<ServerApi::Reports> reports = (api_.*action_.call)(ids);
    if (!reports.ok()) return reports.status();
    std::string out;
    for (const v1::Report& report : *reports) {
      const absl::Status refusal = RefusalIn(report);
      // A job may finish or expire just after it is listed, which is nobody's mistake.
      if (listed && (absl::IsFailedPrecondition(refusal) || absl::IsNotFound(refusal))) continue;
      if (refusal.ok()) {
        ++changed_;
        if (IsCancelling(report.job()) && &action_ == &kCancel) ++only_asked_;
        out += LineFor(client_, report.job());
      } else {
        ++refused_;
        first_refusal_.Update(refusal);
        Complain(std::string(refusal.message()));
      }
    }
    return Print(out);
  }

  absl::Status Conclude() const {
    if (only_asked_ == 1) {
      Complain("1 job was asked to end, and may undo its work first; --force ends it at once");
    } else if (only_asked_ > 1) {
      Complain(absl::StrCat(only_asked_, " jobs were asked to end, and may undo their work first; ",
                            "--force ends them at once"));
    }
    return {first_refusal_.code(), absl::StrCat(refused_, " of ", changed_ + refused_,
                                                " jobs were not ", action_.participle)};
  }

  const ClientOptions& client_;
  const Action& action_;
  ServerApi api_;
  uint64_t changed_ = 0;
  uint64_t only_asked_ = 0;  // Of those.
  uint64_t refused_ = 0;
  absl::Status first_refusal_;
};

absl::Status RunSweep(const ClientOptions& client, const Action& action,
                      const std::vector<std::string>& ids, const JobFilter& filter) {
  const bool filtered = !filter.kind.empty() || !filter.key.empty() || !filter.status.empty();
  if (filtered == !ids.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("name the jobs to ", action.verb,
                     " either by their ids or with --kind, --key or --status"));
  }
  Sweep sweep(client, action);
  if (!filtered) return sweep.OverIds(ids);
  const absl::StatusOr<v1::ListRequest> request = FirstPage(filter);
  if (!request.ok()) return request.status();
  if (!filter.status.empty() && !action.applies_to(request->status())) {
    return absl::InvalidArgumentError(
        absl::StrCat("a job that is ", filter.status, " cannot be ", action.participle));
  }
  return sweep.OverMatches(*request);
}

}  // namespace

absl::Status ListCommand(const ClientOptions& client, const JobFilter& filter, uint64_t limit,
                         bool partial) {
  absl::StatusOr<v1::ListRequest> request = FirstPage(filter);
  if (!request.ok()) return request.status();
  // A person sees the warning, which a script might not.
  request->set_allow_partial(partial || isatty(STDOUT_FILENO) != 0);
  bool warned = false;
  ServerApi api(client.server);
  uint64_t room = limit == 0 ? UINT64_MAX : limit;
  do {
    // One job past the limit shows whether any are left out.
    request->set_page_size(std::min<uint64_t>(room, kBatchSize - 1) + 1);
    const absl::StatusOr<v1::ListResponse> page = ReadPage(api, *request);
    if (!page.ok()) return page.status();
    if (!page->lacking_partitions().empty() && !std::exchange(warned, true)) {
      Complain(absl::StrCat(
          "a kernel does not answer, so jobs may be missing or out of date if their ids end in: ",
          absl::StrJoin(page->lacking_partitions(), " ", [](std::string* out, uint32_t partition) {
            absl::StrAppend(out, absl::Hex(partition, absl::kZeroPad2));
          })));
    }
    const int shown = static_cast<int>(std::min<uint64_t>(room, page->jobs_size()));
    std::string out;
    for (int i = 0; i < shown; ++i) out += LineFor(client, page->jobs(i));
    if (absl::Status printed = Print(out); !printed.ok()) return printed;
    if (shown < page->jobs_size()) {
      Complain(absl::StrCat("these are the oldest ", limit, "; --limit 0 lists them all"));
      break;
    }
    room -= shown;
    request->set_page_token(page->next_page_token());
  } while (!request->page_token().empty());
  return absl::OkStatus();
}

absl::Status CancelCommand(const ClientOptions& client, const std::vector<std::string>& ids,
                           const JobFilter& filter, bool force) {
  return RunSweep(client, force ? kForce : kCancel, ids, filter);
}

absl::Status RetryCommand(const ClientOptions& client, const std::vector<std::string>& ids,
                          const JobFilter& filter) {
  return RunSweep(client, kRetry, ids, filter);
}

}  // namespace gyre
