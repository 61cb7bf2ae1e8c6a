#include "services/engine/messaging/calls.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/common/job_id.h"

namespace gyre {
namespace {

constexpr int kMaxDepth = 64;

// A kind has no slash, so this names one actor at most.
template <typename Job>
std::string Label(const Job& job) {
  std::string label(job.kind());
  if (!job.key().empty()) label.append("/").append(job.key());
  return label;
}

}  // namespace

void InheritMetadata(const Spec& parent, v1::JobSpec& job) {
  if (parent.has_metadata()) parent.AddMetadataTo(*job.mutable_metadata());
}

absl::StatusOr<internal::Submission> PrepareCall(const Origin& caller, uint32_t number,
                                                 v1::JobSpec callee, const Limits& limits) {
  if (!callee.idempotency_key().empty()) {
    return absl::InvalidArgumentError("a call cannot have an idempotency key");
  }
  InheritMetadata(caller.spec, callee);
  if (absl::Status status = CheckJob(callee, limits); !status.ok()) return status;

  internal::Submission call;
  call.mutable_callers()->Add(caller.callers.begin(), caller.callers.end());
  call.add_callers(Label(caller.spec));
  const auto& chain = call.callers();
  if (const auto first = std::find(chain.begin(), chain.end(), Label(callee));
      first != chain.end() && !callee.key().empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the call would close a cycle: ", absl::StrJoin(first, chain.end(), " -> "),
                     " -> ", *first));
  }
  if (chain.size() > kMaxDepth) {
    return absl::InvalidArgumentError(
        absl::StrCat("the chain of calls is over the limit of ", kMaxDepth));
  }
  callee.set_idempotency_key(absl::StrCat("gyre.call/", FormatJobId(caller.id), "/", number));
  *call.mutable_job() = std::move(callee);
  call.set_wait(true);
  return call;
}

}  // namespace gyre
