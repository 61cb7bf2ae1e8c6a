#include "services/gateway/rpc/call.h"

#include <utility>
#include <vector>

#include "grpc/grpc.h"

namespace gyre::rpc {

namespace {

// gRPC lets go of it on a thread of its own.
grpc::Slice SliceOf(const OutputBudget::Block& block) {
  using Text = std::shared_ptr<const std::string>;
  return {const_cast<char*>(block.text()->data()), block.size(),
          [](void* text) { delete static_cast<Text*>(text); }, new Text(block.text())};
}

}  // namespace

Call::Call(GatewayService& gateway, Service& service)
    : PacedRequester(service, gateway.router, gateway.budget),
      gateway_(gateway),
      service_(service),
      output_(gateway.budget, [this](bool at_once) { CutOff(at_once); }) {
  ++gateway_.existing;
}

absl::Status Call::TooSlow() const { return absl::ResourceExhaustedError(OutputBudget::kTooSlow); }

void Call::CutOff(bool at_once) {
  const absl::Status reason = TooSlow();
  if (at_once) {
    // Unlike TryCancel, this tells the client why.
    grpc_call_cancel_with_status(context_.c_call(),
                                 static_cast<grpc_status_code>(reason.raw_code()),
                                 std::string(reason.message()).c_str(), nullptr);
    writing_ = 0;
  }
  DropUnwritten();
  End(reason);
}

grpc::ByteBuffer Call::BeginWrite(size_t count) {
  std::vector<grpc::Slice> slices;
  for (writing_ = 0; writing_ < count; ++writing_) {
    const OutputBudget::Queue::Message& message = output_.messages()[writing_];
    if (!message.head.empty()) slices.emplace_back(message.head);
    slices.push_back(SliceOf(*message.body));
  }
  return {slices.data(), slices.size()};
}

void Call::EndWrite() {
  for (; writing_ > 0; --writing_) output_.PopFront();
}

void* Call::Tag(absl::AnyInvocable<void(bool ok)> then) {
  return new Operation(
      service_, [self = shared_from_this(), then = std::move(then)](bool ok) mutable { then(ok); });
}

void Call::Arm(void (*listen)(GatewayService&)) {
  void* const when_over = Tag([this](bool) {
    over_ = true;
    Unlink();
    Close();
    DropUnwritten();
    OnOver();
  });
  context_.AsyncNotifyWhenDone(when_over);
  Request(Tag([this, listen, when_over](bool began) {
    if (!began) {
      // gRPC never completes this tag for a call that did not begin.
      delete static_cast<Operation*>(when_over);
      return;
    }
    if (gateway_.listening) listen(gateway_);
    if (over_) return;
    ++gateway_.begun;
    gateway_.active.PushBack(*this);
    // The guard saw its headers, which may have come long before its request.
    if (!EndIfRevoked()) Begin();
  }));
}

bool Call::EndIfRevoked() {
  const absl::StatusOr<SharedCaller> caller = gateway_.guard->Identify(context_);
  if (!caller.ok()) {
    End(caller.status());
  } else if (caller_ == nullptr) {
    ActFor(caller_ = *caller);
  }
  return !caller.ok();
}

}  // namespace gyre::rpc
