// How a link from another node begins. Links share the gRPC port, so that a cluster needs no other:
// these first bytes tell the supervisor that the connection is one, and which kernel it is for.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "kernel/task.h"

namespace gyre {

std::string PreambleFor(uint64_t incarnation);

// Waits for a socket's first bytes. If they are a preamble, it takes them and gives the
// incarnation; otherwise it fails, and leaves them to be read.
Task<absl::StatusOr<uint64_t>> TakePreamble(int socket);

}  // namespace gyre
