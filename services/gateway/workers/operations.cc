#include "services/gateway/workers/operations.h"

#include <array>
#include <utility>

#include "services/protocol/reports.h"

namespace gyre {
namespace {

// Roughly the memory of an operation on its way, less its contents.
constexpr size_t kOperationBytes = 768;
// Each brings up to a page of history.
constexpr size_t kMaxReads = 64;

v1::OperationResult ErrorResult(const absl::Status& reason) {
  v1::OperationResult result;
  result.set_code(reason.raw_code());
  result.set_message(std::string(reason.message()));
  return result;
}

}  // namespace

Operations::Operations(Broker& broker, const Consumer& consumer, HeldLeases& held,
                       ResponseQueue& responses,
                       absl::AnyInvocable<void(const absl::Status&)> on_change)
    : consumer_(consumer),
      held_(held),
      responses_(responses),
      on_change_(std::move(on_change)),
      requester_(broker, broker.router(), [this](Answer& answer) { OnReply(answer); }) {
  requester_.ActFor(held.caller());
}

void Operations::Start(google::protobuf::RepeatedPtrField<v1::Operation> operations, int slots) {
  std::vector<NewStep> steps;
  steps.reserve(operations.size());
  for (v1::Operation& operation : operations) {
    const std::optional<LeaseKey> lease = KeyOf(operation.lease());
    if (!lease.has_value() || !held_.InForce(*lease)) {
      responses_.Answer(operation.lease(), operation.number(),
                        ErrorResult(absl::AbortedError("the worker does not hold the lease")));
    } else if (std::optional<NewStep> step = TakeNewStep(*lease, operation)) {
      steps.push_back(*std::move(step));
    } else {
      SendAlone(*lease, std::move(operation), slots);
    }
  }
  if (!steps.empty()) SendSteps(std::move(steps));
}

void Operations::SendSteps(std::vector<NewStep> steps) {
  std::array<uint32_t, kPartitionCount> counts{};
  for (const NewStep& step : steps) ++counts[PartitionOf(step.lease.first)];
  std::array<Steps*, kPartitionCount> batch_of{};
  const uint64_t first_tag = last_tag_ + 1;
  for (NewStep& step : steps) {
    const Partition partition = PartitionOf(step.lease.first);
    if (batch_of[partition] == nullptr) {
      const auto& body = batches_[++last_tag_] = std::make_shared<RequestBody>(Steps());
      batch_of[partition] = &std::get<Steps>(*body);
      batch_of[partition]->steps.reserve(counts[partition]);
    }
    bytes_ += WeightOf(step);
    batch_of[partition]->steps.push_back(std::move(step));
  }
  for (uint64_t tag = first_tag; tag <= last_tag_; ++tag) requester_.Record(tag, batches_[tag]);
}

void Operations::OnSteps(const Steps& sent, const std::vector<RecordedStep>& answers) {
  for (size_t index = 0; index < sent.steps.size(); ++index) {
    const NewStep& step = sent.steps[index];
    bytes_ -= WeightOf(step);
    if (index < answers.size() && answers[index].recorded) {
      responses_.Record(StepResult{step.lease, step.number, answers[index]});
    } else {
      SendAlone(step.lease, OperationOf(step), /*slots=*/0);
    }
  }
}

void Operations::SendAlone(const LeaseKey& lease, v1::Operation operation, int slots) {
  // They would escape every limit, and could nest too deeply for a record around them.
  if (operation.record().has_job())
    operation.mutable_record()->mutable_job()->DiscardUnknownFields();
  const Pending pending{.lease = lease,
                        .number = operation.number(),
                        .bytes = kOperationBytes + operation.ByteSizeLong(),
                        .reads = operation.has_read(),
                        .lingers = operation.has_wait() && lingering_ < slots};
  pending_[++last_tag_] = pending;
  bytes_ += pending.bytes;
  if (pending.lingers) ++lingering_;
  internal::Request request;
  *request.mutable_operation() = std::move(operation);
  request.set_linger(pending.lingers);
  if (!pending.reads) return requester_.Send(last_tag_, std::move(request));
  unsent_reads_.emplace_back(last_tag_, std::move(request));
  SendReads();
}

void Operations::SendReads() {
  for (; !unsent_reads_.empty() && reading_ < kMaxReads; unsent_reads_.pop_front()) {
    ++reading_;
    requester_.Send(unsent_reads_.front().first, std::move(unsent_reads_.front().second));
  }
}

void Operations::OnReply(Answer& answer) {
  const absl::Status status = StatusOf(answer.head().report());
  // That is no answer. On its next stream the worker sends the operation again.
  if (answer.aborted || absl::IsUnavailable(status)) return on_change_(status);
  if (const auto batch = batches_.extract(answer.tag); !batch.empty()) {
    OnSteps(std::get<Steps>(*batch.mapped()), answer.reply.steps);
    return on_change_(absl::OkStatus());
  }
  const auto found = pending_.find(answer.tag);
  Pending& pending = found->second;
  if (!answer.last) {
    if (!pending.lingers || std::exchange(pending.standing, true)) return;
    held_.CountWait(pending.lease, 1);
    return on_change_(absl::OkStatus());
  }
  v1::OperationResult result =
      status.ok() ? std::move(*answer.reply.head.mutable_result()) : ErrorResult(status);
  if (pending.standing) {
    if (status.ok() && consumer_.room() <= 0) {
      result.clear_entries();
      result.set_suspend(true);
    }
    held_.CountWait(pending.lease, -1);
  }
  responses_.Answer(LeaseOf(pending.lease), pending.number, std::move(result));
  bytes_ -= pending.bytes;
  if (pending.lingers) --lingering_;
  if (pending.reads) --reading_;
  pending_.erase(found);
  SendReads();
  on_change_(absl::OkStatus());
}

}  // namespace gyre
