#include "services/engine/workflow/calls.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/engine/workflow/children.h"
#include "services/engine/workflow/recording.h"

namespace gyre {
namespace {

using Record = History::Record;

constexpr int kMaxDepth = 64;
// Of a job that may be held for as long as its call takes.
constexpr size_t kMaxWaitingBytes = 1024;

// A kind has no slash, so this names one actor at most.
template <typename Job>
std::string Label(const Job& job) {
  std::string label(job.kind());
  if (!job.key().empty()) label.append("/").append(job.key());
  return label;
}

internal::OutboxMessage Prepare(const History& history, const v1::JobSpec& job) {
  internal::OutboxMessage call;
  const v1::JobSpec& callee = *call.mutable_job() = CheckedChild(history, job, "a call");
  const LiveJob& caller = history.job();
  call.mutable_callers()->Add(caller.callers().begin(), caller.callers().end());
  call.add_callers(Label(caller.spec()));
  const auto& chain = call.callers();
  if (const auto first = std::find(chain.begin(), chain.end(), Label(callee));
      first != chain.end() && !callee.key().empty()) {
    throw Refusal{absl::FailedPreconditionError(
        absl::StrCat("the call would close a cycle: ", absl::StrJoin(first, chain.end(), " -> "),
                     " -> ", *first))};
  }
  if (chain.size() > kMaxDepth) {
    throw Refusal{absl::InvalidArgumentError(
        absl::StrCat("the chain of calls is over the limit of ", kMaxDepth))};
  }
  return call;
}

uint32_t AddCall(History& history, Record record, internal::OutboxMessage call) {
  CheckRoom(history, v1::ENTRY_TYPE_CALL);
  // Format 1 kept a call as a job with this key. If there is one, it is taken up in this one's
  // place. Otherwise the key is dropped.
  if (history.workflow().generation() == 0) {
    call.mutable_job()->set_idempotency_key(
        absl::StrCat(kCallKeyPrefix, FormatJobId(history.id()), "/", record.number()));
  }
  record.mutable_entry()->set_position(history.workflow().entries());
  SetTime(*record.mutable_entry()->mutable_started(), history.context.NowUs());
  BeginCall(history, record, std::move(call));
  history.Append(record);
  return record.entry().position();
}

// Gives the position of the call's entry.
Task<uint32_t> Match(History& history, const v1::Call& call) {
  if (const auto known = history.follower()->called.find(call.number());
      known != history.follower()->called.end()) {
    co_return known->second;
  }
  internal::OutboxMessage message = Prepare(history, call.job());
  Record wanted;
  wanted.set_attempt(history.follower()->attempt);
  wanted.set_number(call.number());
  wanted.mutable_entry()->set_type(v1::ENTRY_TYPE_CALL);
  DescribeJob(call.job(), *wanted.mutable_entry());
  const std::optional<Follower::Match> match = history.follower()->MatchCall(wanted.entry());
  if (!match.has_value()) {
    const uint32_t added = AddCall(history, std::move(wanted), std::move(message));
    co_return history.follower()->called[call.number()] = added;
  }
  const Record was = co_await history.Entry(match->position);
  Record record = was;
  record.set_attempt(wanted.attempt());
  record.set_number(wanted.number());
  if (was.refusal() != 0) record.set_refusal(kCallAgain);
  if (match->contested) record.set_exact(true);
  history.Replace(was, record);
  if (match->contested) {
    const absl::Status reason = absl::AbortedError("one of its calls was given another's answer");
    history.lifecycle.Interrupt(history.job(), reason);
    throw Refusal{reason};
  }
  co_return history.follower()->called[call.number()] = match->position;
}

// What waits for the same answer. The call's entry is on disk by the time that it is sent.
internal::Reply WithoutPayload(const v1::Call& call) {
  internal::Reply reply;
  v1::Call& again = *reply.mutable_deferred()->mutable_request()->mutable_call();
  *again.mutable_lease() = call.lease();
  again.set_number(call.number());
  again.mutable_job()->set_priority(call.job().priority());
  return reply;
}

internal::Reply ReplyOf(const Record& record, const v1::Call& call) {
  const v1::Entry& entry = record.entry();
  if (record.refusal() != 0) {
    throw Refusal{{static_cast<absl::StatusCode>(record.refusal()), entry.error()}};
  }
  internal::Reply reply;
  v1::Job& job = *reply.mutable_report()->mutable_job();
  job.set_id(entry.job());
  job.set_kind(entry.kind());
  job.set_key(entry.key());
  job.set_status(entry.status() == v1::ENTRY_STATUS_SUCCEEDED ? v1::JOB_STATUS_SUCCEEDED
                 : entry.status() == v1::ENTRY_STATUS_FAILED  ? v1::JOB_STATUS_FAILED
                                                              : v1::JOB_STATUS_CANCELLED);
  job.set_attempt(record.attempts());
  job.set_priority(call.job().priority());
  job.set_result(entry.result());
  job.set_error(entry.error());
  *job.mutable_created() = entry.started();
  *job.mutable_finished() = entry.finished();
  return reply;
}

}  // namespace

Task<internal::Reply> AnswerCall(History& history, const v1::Call& call, bool defer) {
  co_await history.Follow(/*calls=*/true);
  const uint32_t position = co_await Match(history, call);
  while (true) {
    const Record was = co_await history.Entry(position);
    if (was.refusal() == kCallAgain) {
      if (call.job().kind().empty()) {
        throw Refusal{absl::UnavailableError("a call must be made again; resume on a new stream")};
      }
      Record record = was;
      BeginCall(history, record, Prepare(history, call.job()));
      history.Replace(was, record);
    } else if (HasEnded(was.entry())) {
      co_return ReplyOf(was, call);
    }
    if (defer && call.job().ByteSizeLong() > kMaxWaitingBytes) co_return WithoutPayload(call);
    Future<absl::Status> changed;
    history.follower()->Await(position, changed.resolver());
    co_await history.Pause(changed);
  }
}

}  // namespace gyre
