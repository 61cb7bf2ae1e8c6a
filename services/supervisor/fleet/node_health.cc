#include "services/supervisor/fleet/node_health.h"

#include <algorithm>

#include "google/protobuf/util/time_util.h"

namespace gyre {
namespace {

// A short stall is no reason for a load balancer to look elsewhere.
constexpr absl::Duration kMinUnreadyAfter = absl::Seconds(1);

}  // namespace

bool NodeHealth::ready() const {
  if (!table_.started() || node_.store_is_away()) return false;
  const absl::Duration limit = std::max(stall_after_, kMinUnreadyAfter);
  return std::ranges::any_of(table_.slots(), [limit](const KernelSlot& slot) {
    return slot.usable() && slot.serving->process->Blocked() < limit;
  });
}

Unreadiness NodeHealth::WhyNotReady() const {
  if (ready()) return {};
  if (table_.stopping()) return {"shutting down"};
  if (node_.store_is_away()) return {"the database is away", node_.membership()->last_error()};
  const bool blocked = table_.started() && std::ranges::any_of(table_.slots(), &KernelSlot::usable);
  const std::string& failure = table_.last_failure();
  return {"no kernel can accept jobs", blocked           ? "every loop is blocked"
                                       : failure.empty() ? "the server is starting"
                                                         : failure};
}

bool NodeHealth::InOutage() const {
  if (table_.stopping()) return false;
  // Without an error, the first try to connect is still under way.
  if (node_.store_is_away()) return !node_.membership()->last_error().empty();
  // Before the server is up, the other slots wait for the first.
  if (!table_.started()) return table_[0].failing;
  return std::ranges::all_of(table_.slots(), &KernelSlot::failing);
}

std::vector<v1::Kernel> NodeHealth::Describe() const {
  std::vector<v1::Kernel> list;
  for (const KernelSlot& slot : table_.slots()) {
    v1::Kernel& entry = list.emplace_back();
    entry.set_id(list.size() - 1);
    entry.set_restarts(slot.restarts);
    entry.set_last_failure(slot.last_failure);
    if (slot.serving != nullptr) {
      const KernelProcess& process = *slot.serving->process;
      entry.set_status(IsBlocked(*slot.serving) ? v1::KERNEL_STATUS_BLOCKED
                                                : v1::KERNEL_STATUS_SERVING);
      entry.set_pid(process.pid());
      entry.set_partitions(process.stats().partitions.Get());
      entry.set_utilization(process.utilization());
      *entry.mutable_blocked() = google::protobuf::util::TimeUtil::NanosecondsToDuration(
          absl::ToInt64Nanoseconds(process.Blocked()));
    } else if (slot.starting != nullptr) {
      entry.set_status(v1::KERNEL_STATUS_STARTING);
      entry.set_pid(slot.starting->process->pid());
    } else {
      entry.set_status(v1::KERNEL_STATUS_DOWN);
    }
  }
  return list;
}

}  // namespace gyre
