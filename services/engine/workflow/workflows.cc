#include "services/engine/workflow/workflows.h"

#include <tuple>
#include <utility>

#include "services/engine/commit/audit.h"
#include "services/engine/workflow/calls.h"
#include "services/engine/workflow/children.h"
#include "services/engine/workflow/interventions.h"
#include "services/engine/workflow/notices.h"
#include "services/engine/workflow/recording.h"
#include "services/engine/workflow/signals.h"
#include "services/engine/workflow/waits.h"

namespace gyre {
namespace {

using internal::Reply;
using internal::Request;

Task<v1::OperationResult> ReadPage(History& history, uint32_t from) {
  co_await history.Follow(/*calls=*/false);
  v1::OperationResult result;
  std::vector<History::Record> page = co_await history.Page(from, kMaxEntries);
  for (History::Record& record : page) {
    v1::Entry entry = co_await WithChildId(history, std::move(*record.mutable_entry()));
    *result.add_entries() = std::move(entry);
  }
  co_return result;
}

Task<v1::OperationResult> Operate(History& history, const v1::Operation& operation, bool linger) {
  v1::OperationResult result;
  if (operation.has_record()) {
    v1::Entry entry = co_await RecordEntry(history, operation.number(), operation.record());
    // The worker has it.
    if (entry.type() == v1::ENTRY_TYPE_STEP) entry.clear_result();
    *result.add_entries() = std::move(entry);
  } else if (operation.has_read()) {
    result = co_await ReadPage(history, operation.read());
  } else if (operation.has_wait()) {
    result = co_await AnswerWait(history, operation.wait(), linger);
  } else if (operation.has_cancel_child()) {
    History::Record child = co_await history.Entry(operation.cancel_child());
    CancelChild(history, std::move(child), internal::CANCEL_ASK);
  } else {
    throw Refusal{absl::InvalidArgumentError("the operation has no action that this server knows")};
  }
  *result.mutable_state() = StateOf(history.workflow());
  co_return result;
}

Task<> Intervene(History& history, const Request& request) {
  const auto state = [&history] {
    return std::tuple(history.job().status, history.workflow().cancelling(),
                      history.workflow().generation());
  };
  const auto before = state();
  if (request.has_rewind()) co_await RewindWorkflow(history, request.rewind(), request.nonce());
  bool told_a_child = false;
  if (request.has_cancel()) told_a_child = co_await CancelWorkflow(history, request.force());
  if (request.has_retry()) co_await RetryWorkflow(history);
  if (told_a_child || state() != before)
    Audit(history.context, history.caller, AuditEntryOf(request));
}

Task<Reply> Serve(History& history, const Request& request) {
  Reply reply;
  if (request.has_notice()) {
    co_await TakeNotice(history, request.notice());
    co_return reply;
  }
  co_await history.Open();
  if (request.has_operation()) {
    v1::OperationResult result = co_await Operate(history, request.operation(), request.linger());
    *reply.mutable_result() = std::move(result);
    co_return reply;
  }
  if (request.has_call())
    co_return co_await AnswerCall(history, request.call(), request.defer_large());
  if (request.has_why()) {
    v1::WhyResponse why = co_await ExplainWait(history);
    *reply.mutable_why() = std::move(why);
    co_return reply;
  }
  if (request.has_history()) {
    std::vector<History::Record> page =
        co_await history.Page(request.history().position(), kMaxEntries);
    v1::HistoryResponse& response = *reply.mutable_history();
    for (History::Record& record : page)
      *response.add_entries() = std::move(*record.mutable_entry());
    *response.mutable_state() = StateOf(history.workflow());
    co_return reply;
  }
  bool duplicate = false;
  if (request.has_signal()) duplicate = co_await TakeSignal(history, request.signal());
  if (!request.has_signal()) co_await Intervene(history, request);
  reply = Subscribers::ReplyAbout(history.job());
  reply.mutable_report()->mutable_job()->clear_result();
  reply.mutable_report()->set_duplicate(duplicate);
  co_return reply;
}

}  // namespace

// Sees to it that a request is answered, even if its partition goes.
class Workflows::Responder {
 public:
  Responder(Context& context, Asker asker, Callback done)
      : context_(context), asker_(std::move(asker)), done_(std::move(done)) {}
  Responder(Responder&& other) noexcept
      : context_(other.context_),
        asker_(std::exchange(other.asker_, {})),
        done_(std::exchange(other.done_, nullptr)) {}
  ~Responder() {
    if (asker_.replier != nullptr) context_.Refuse(asker_, Context::NotOwned());
    if (done_ != nullptr) done_();
  }

  const SharedCaller& caller() const { return asker_.caller; }
  void TellUnderWay() { context_.TellUnderWay(asker_); }
  void Tell(internal::Reply reply) { context_.Tell(std::exchange(asker_, {}), std::move(reply)); }
  void Refuse(const absl::Status& status) { context_.Refuse(std::exchange(asker_, {}), status); }

 private:
  Context& context_;
  Asker asker_;
  Callback done_;
};

Workflows::OfPartition& Workflows::PartitionWith(JobId job) {
  std::unique_ptr<OfPartition>& partition = partitions_[PartitionOf(job)];
  if (partition == nullptr) partition = std::make_unique<OfPartition>(tools_.context.loop);
  return *partition;
}

void Workflows::Start(JobId job, std::optional<uint64_t> run, Ask ask, Asker asker, Callback done) {
  Responder responder(tools_.context, std::move(asker), std::move(done));
  if (tools_.jobs.owned(PartitionOf(job)) == nullptr) return;
  PartitionWith(job).requests.Start(Respond(job, run, std::move(ask), std::move(responder)));
}

Task<> Workflows::Respond(JobId job, std::optional<uint64_t> run, Ask ask, Responder responder) {
  while (true) {
    try {
      History history(tools_, PartitionWith(job).locks, job, run,
                      [&responder] { responder.TellUnderWay(); });
      history.caller = responder.caller();
      internal::Reply reply = co_await Serve(history, *ask);
      co_return responder.Tell(std::move(reply));
    } catch (const Refusal& refusal) {
      co_return responder.Refuse(refusal.status);
    } catch (const Restarted&) {
      continue;
    } catch (const std::exception& error) {
      // It may have made half of its changes.
      EndProcess(absl::InternalError(error.what()));
    }
  }
}

RecordedStep Workflows::RecordAtOnce(LiveJob& job, const NewStep& step) {
  History history(tools_, PartitionWith(job.id()).locks, job.id(), job.run->number(), nullptr);
  if (!history.OpenAtOnce(job) || !RecordPlainStep(history, step, step_)) return {};
  // The short answer cannot say this, and the long one finds the step recorded.
  if (IsFull(history.workflow()) || history.workflow().cancelling()) return {};
  return {true, step_.entry().position(), history.workflow().generation()};
}

void Workflows::Suspend(const LiveJob& job, std::shared_ptr<const v1::Outcome> outcome) {
  PartitionWith(job.id()).requests.Start(
      RunSuspension(job.id(), job.run->number(), std::move(outcome)));
}

Task<> Workflows::RunSuspension(JobId job, uint64_t run,
                                std::shared_ptr<const v1::Outcome> outcome) {
  const auto failed = std::make_shared<v1::Outcome>();
  try {
    History history(tools_, PartitionWith(job).locks, job, run, nullptr);
    co_await history.Open();
    co_await gyre::Suspend(history, outcome->suspension());
    co_return;
  } catch (const Refusal& refusal) {
    failed->mutable_failure()->set_error(std::string(refusal.status.message()));
  }
  tools_.lifecycle.ConcludeWhenFinishable(job, run, {.other = failed});
}

void Workflows::Retry(JobId job, Asker asker) {
  retries_.emplace_back(job, std::move(asker));
  if (retries_.size() == 1) retrier_.Soon();
}

void Workflows::RetryNext() {
  auto& [job, asker] = retries_.front();
  const auto request = std::make_shared<internal::Request>();
  request->set_retry(job);
  Start(job, {}, request, asker, [this] {
    retries_.pop_front();
    if (!retries_.empty()) retrier_.Soon();
  });
}

}  // namespace gyre
