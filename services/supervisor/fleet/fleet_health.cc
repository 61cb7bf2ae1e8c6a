#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {
namespace {

// A short stall is no reason for a load balancer to look elsewhere.
constexpr absl::Duration kMinUnreadyAfter = absl::Seconds(1);

}  // namespace

std::string Unreadiness::ToString() const {
  return detail.empty() ? summary : absl::StrCat(summary, ": ", detail);
}

bool Fleet::ready() const {
  const absl::Duration limit =
      std::max(absl::Nanoseconds(options_.kernel.stall_after_ns()), kMinUnreadyAfter);
  return started_ && !store_is_away() && std::ranges::any_of(slots_, [limit](const Slot& slot) {
           return slot.usable() && slot.serving->process->Blocked() < limit;
         });
}

Unreadiness Fleet::WhyNotReady() const {
  if (ready()) return {};
  if (stopping_) return {"shutting down"};
  if (store_is_away()) return {"the database is away", membership_->last_error()};
  const bool blocked = started_ && std::ranges::any_of(slots_, &Slot::usable);
  return {"no kernel can accept jobs", blocked                 ? "every loop is blocked"
                                       : last_failure_.empty() ? "the server is starting"
                                                               : last_failure_};
}

bool Fleet::InOutage() const {
  if (stopping_) return false;
  // Without an error, the first try to connect is still under way.
  if (store_is_away()) return !membership_->last_error().empty();
  // Before the server is up, the other slots wait for the first.
  if (!started_) return slots_[0].failing;
  return std::all_of(slots_.begin(), slots_.begin() + wanted_,
                     [](const Slot& slot) { return slot.failing; });
}

void Fleet::NoteFailure(Slot& slot, const std::string& cause) {
  slot.last_failure = last_failure_ = cause;
}

void Fleet::UpdateHealth() {
  // To say Ready is not enough: on a full disk, a kernel may fail only as it takes its partitions.
  if (membership_ == nullptr || membership_->current()) {
    for (const uint32_t number : placed_slots_) {
      Slot& slot = slots_[number];
      if (slot.serving != nullptr && slot.serving->settled()) slot.failing = false;
    }
  }
  internal::ToKernel message;
  message.set_node_ready(ready());
  for (auto& [id, kernel] : kernels_) {
    if (kernel.told_ready != message.node_ready() && kernel.process->Send(message)) {
      kernel.told_ready = message.node_ready();
    }
  }
}

}  // namespace gyre
