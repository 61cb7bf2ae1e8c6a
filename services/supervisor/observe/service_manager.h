// Tells systemd how the server is doing, for a unit of Type=notify. Without NOTIFY_SOCKET in the
// environment it does nothing.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "kernel/timer.h"
#include "services/supervisor/fleet/node_health.h"
#include "services/supervisor/reload/reloader.h"

namespace gyre {

// Keeps systemd from giving up on the start for at least this long. Any thread may call it.
void ExtendStartTimeout(absl::Duration time);

// Used on the main thread's loop. Its arguments must outlive it.
class ServiceManager {
 public:
  ServiceManager(Loop& loop, const NodeHealth& health, const Reloader& reloader);

  // Ends the wait of `systemctl start`.
  void SayReady();
  void SayStopping();

 private:
  void Update();

  const NodeHealth& health_;
  const Reloader& reloader_;
  bool started_ = false;
  std::string status_;  // The line that `systemctl status` shows.
  Timer timer_;
};

}  // namespace gyre
