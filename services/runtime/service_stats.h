// What a process's services publish about themselves. Like kernel/stats.h, it can be shared with
// another process: the loop's thread writes, and anyone may read.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kernel/stats.h"

namespace gyre {

// Handlers are no service, but their time is counted in the same way.
enum class ServiceId : uint8_t {
  kGateway,
  kBroker,
  kRouter,
  kEngine,
  kJournal,
  kCheckpointer,
  kHandlers
};

// Indexed by ServiceId.
inline constexpr std::array<std::string_view, 7> kServiceNames = {
    "gateway", "broker", "router", "engine", "journal", "checkpointer", "handlers"};

struct ServiceStats {
  Stat busy_ns;
  Stat mailbox;  // Messages that wait.
};

struct ServiceTable {
  ServiceStats& operator[](ServiceId id) { return services[static_cast<size_t>(id)]; }

  // Of the service that is running; empty if none is.
  std::string_view RunningName() const {
    const auto index = static_cast<size_t>(running.Get() - 1);
    return index < kServiceNames.size() ? kServiceNames[index] : "";
  }

  std::array<ServiceStats, kServiceNames.size()> services;
  // The ServiceId that is running plus 1, or 0; and since when.
  Stat running;
  Stat running_since_ns;
};

}  // namespace gyre
