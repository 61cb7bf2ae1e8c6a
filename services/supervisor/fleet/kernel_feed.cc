#include "services/supervisor/fleet/kernel_feed.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

constexpr absl::Duration kMoveClientsAfter = absl::Seconds(1);

}  // namespace

void KernelFeed::SetSecrets(const internal::Secrets& secrets) {
  *secrets_.mutable_secrets() = secrets;
  for (auto& [id, kernel] : table_.kernels()) kernel.secrets_outdated = true;
  SendSecrets();
}

void KernelFeed::SendSecrets() {
  for (auto& [id, kernel] : table_.kernels()) {
    if (kernel.secrets_outdated) kernel.secrets_outdated = !kernel.process->Send(secrets_);
  }
}

void KernelFeed::SendPlan() {
  const internal::Plan& plan = plans_.plan();
  internal::ToKernel message;
  for (auto& [id, kernel] : table_.kernels()) {
    if (!kernel.was_ready() || kernel.sent_version >= plan.version()) continue;
    if (!message.has_plan()) *message.mutable_plan() = plan;
    if (kernel.process->Send(message)) kernel.sent_version = plan.version();
  }
}

void KernelFeed::SendReadiness() {
  internal::ToKernel message;
  message.set_node_ready(health_.ready());
  for (auto& [id, kernel] : table_.kernels()) {
    if (kernel.told_ready != message.node_ready() && kernel.process->Send(message)) {
      kernel.told_ready = message.node_ready();
    }
  }
}

void KernelFeed::MoveClients() {
  const bool any_unblocked = std::ranges::any_of(table_.slots(), [this](const KernelSlot& slot) {
    return slot.usable() && !health_.IsBlocked(*slot.serving);
  });
  internal::ToKernel message;
  message.set_move_clients(true);
  for (auto& [id, kernel] : table_.kernels()) {
    if (!health_.IsBlocked(kernel) || kernel.process->Blocked() < kMoveClientsAfter) {
      kernel.told_to_move_clients = false;
    } else if (any_unblocked && !kernel.told_to_move_clients) {
      kernel.told_to_move_clients = kernel.process->Send(message);
    }
  }
}

bool KernelFeed::HandOver(const Fd& socket) {
  if ((!table_.started() && plans_.placed().empty()) || health_.InOutage()) return false;
  // So that a health check on this connection gets no outdated answer.
  SendReadiness();
  internal::ToKernel message;
  message.mutable_connection();
  for (const bool blocked : {false, true}) {
    for (uint32_t tries = 0; tries < table_.size(); ++tries) {
      const KernelSlot& slot = table_[next_slot_++ % table_.size()];
      if (!slot.usable() || health_.IsBlocked(*slot.serving) != blocked) continue;
      // A copy, since a send that fails closes what it was given.
      Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
      if (copy.valid() && slot.serving->process->Send(message, std::move(copy))) return true;
    }
  }
  return false;
}

void KernelFeed::HandOverLink(uint64_t incarnation, Fd socket) {
  const KernelEntry* kernel = table_.Find(incarnation);
  if (kernel == nullptr || !kernel->was_ready()) return;
  internal::ToKernel message;
  message.mutable_link();
  kernel->process->Send(message, std::move(socket));
}

}  // namespace gyre
