// The process that `gyre serve` is. It holds the store's lock and both ports, runs no user code,
// and starts, watches, replaces and scales the kernels.
#pragma once

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "kernel/io/address.h"
#include "services/supervisor/fleet/options.h"

namespace gyre {

// Told what the server listens on, once jobs can be accepted.
using OnServing = absl::AnyInvocable<void(const Address& grpc, const Address& http)>;

// Serves until SIGTERM or SIGINT; an error is why it could not start. Call it on the main thread,
// since the kernels die with the thread that started them.
absl::Status RunSupervisor(const SupervisorOptions& options, OnServing on_serving);

}  // namespace gyre
