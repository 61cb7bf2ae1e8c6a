// Shows a node to those who ask, over gRPC or HTTP. It reads the fleet and shared memory, and so
// answers while the kernels are blocked.
#pragma once

#include "gyre/v1/admin.pb.h"
#include "kernel/timer.h"
#include "services/http/server.h"
#include "services/metrics/history.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {

// Used on the main thread's loop. Its arguments must outlive it.
class Observer {
 public:
  Observer(Loop& loop, const Fleet& fleet, const SupervisorOptions& options);

  v1::StatusResponse Status() const;

  // The metrics, the probes, status, stalls and the dashboard's history.
  void AddRoutes(HttpServer& http) const;

 private:
  void Sample();
  HttpResponse Readiness(const HttpRequest& request) const;
  HttpResponse Stalls() const;
  HttpResponse HistoryAfter(const HttpRequest& request) const;

  const Fleet& fleet_;
  const SupervisorOptions& options_;
  MetricsHistory history_;
  Timer sampler_;
};

}  // namespace gyre
