// Connections to and from the kernels of other nodes.
//
// They are TLS 1.3 with the cluster's key as a pre-shared key. That key is in the database, so each
// side learns that the other can read the store, with no certificate to issue or renew.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernel/fd.h"
#include "kernel/io/address.h"
#include "kernel/io/tls.h"
#include "kernel/task.h"

namespace gyre {

// Used on the loop's thread. It must outlive its tasks.
class NodeLinks {
 public:
  struct Accepted {
    std::unique_ptr<Stream> stream;
    uint32_t node = 0;
  };

  explicit NodeLinks(Loop& loop) : loop_(loop) {}
  NodeLinks(const NodeLinks&) = delete;
  NodeLinks& operator=(const NodeLinks&) = delete;

  // Until it has a key, every handshake fails.
  void SetIdentity(uint32_t node, std::string key);

  // `address` is the other node's gRPC port. It is slow to fail, so it may be tried again at once.
  Task<absl::StatusOr<std::unique_ptr<Stream>>> Dial(Address address, uint64_t incarnation);
  // For a socket whose preamble has been taken.
  Task<absl::StatusOr<Accepted>> Accept(Fd socket);

 private:
  Task<absl::StatusOr<std::unique_ptr<Stream>>> Connect(Address address, uint64_t incarnation);

  Loop& loop_;
  uint32_t node_ = 0;
  std::string key_;
  absl::StatusOr<TlsContext> client_ = absl::FailedPreconditionError("there is no cluster key");
  absl::StatusOr<TlsContext> server_ = client_.status();
  int64_t warn_again_ns_ = 0;
};

}  // namespace gyre
