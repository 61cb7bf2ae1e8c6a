// Answers gRPC clients in the kernels' place while none of those can, so that a client learns why.
// It starts its server only when it is first needed.
#pragma once

#include <memory>

#include "absl/functional/any_invocable.h"
#include "gyre/internal/control.pb.h"
#include "kernel/fd.h"
#include "kernel/loop.h"
#include "kernel/timer.h"
#include "services/gateway/rpc/outage_server.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {

// Used on the main thread's loop, which must not run again once it has been destroyed.
class OutageResponder {
 public:
  using Reply = KernelMonitor::Reply;
  // Must call the reply, now or later, unless it keeps that for longer than this object lives.
  using OnAdminCall = absl::AnyInvocable<void(const internal::AdminCall&, Reply)>;

  OutageResponder(Loop& loop, const Fleet& fleet, OnAdminCall on_admin_call);

  // Returns whether it took a copy of the socket.
  bool Take(const Fd& socket);
  void SetSecrets(const internal::Secrets& secrets);

 private:
  bool Start();
  void UpdateCause();
  void Answer(const internal::AdminCall& call, Reply reply);

  Loop& loop_;
  const Fleet& fleet_;
  OnAdminCall on_admin_call_;
  Timer timer_;
  std::unique_ptr<OutageServer> server_;
};

}  // namespace gyre
