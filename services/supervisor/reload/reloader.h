// Carries out reloads: it reads the binary and the plugins anew, off the loop, and has the fleet
// replace its kernels with ones that run them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "kernel/loop.h"
#include "services/runtime/serial_thread.h"
#include "services/supervisor/fleet/fleet.h"
#include "services/supervisor/fleet/options.h"

namespace gyre {

// Used on the main thread's loop. Its arguments must outlive it.
class Reloader {
 public:
  Reloader(Loop& loop, Fleet& fleet, const SupervisorOptions& options)
      : loop_(loop), fleet_(fleet), options_(options) {}

  // The outcome is logged, and given to `done`.
  void Reload(Fleet::Done done);

  // Why the latest reload failed. Empty if it did not.
  const std::string& failure() const { return failure_; }

 private:
  Loop& loop_;
  Fleet& fleet_;
  const SupervisorOptions& options_;
  size_t waiting_ = 0;
  std::string failure_;
  std::unique_ptr<SerialThread> thread_;  // From the first reload on.
};

}  // namespace gyre
