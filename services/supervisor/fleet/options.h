// What a supervisor is told to do. tools/gyre fills it in and holds the defaults.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "gyre/internal/control.pb.h"
#include "kernel/io/address.h"
#include "services/security/secret_reader.h"

namespace gyre {

inline constexpr uint32_t kMaxKernels = 256;

struct SupervisorOptions {
  // Run as `PROGRAM kernel`. It is opened anew at each reload, which so picks up a new binary.
  std::string program;
  Address grpc_address;
  Address http_address;
  // Where other nodes reach the gRPC port, if not at grpc_address. Port 0 stands for that one's.
  Address advertised;
  // The host names that HTTP answers to, in lower case.
  std::vector<std::string> allowed_hosts;
  // It starts with the fewest. If the two differ, the number follows the load.
  uint32_t min_kernels = 1;
  uint32_t max_kernels = 1;
  absl::Duration kill_after;
  absl::Duration drain;
  // Of a node in a cluster.
  absl::Duration lease;
  // Only with a SQLite store.
  bool test_clock = false;
  // Empty for none.
  std::string reload_socket;
  SecretPaths secret_paths;
  // For every kernel, but for the incarnation, the slot and the secrets.
  internal::KernelConfig kernel;
};

}  // namespace gyre
