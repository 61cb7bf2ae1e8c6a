// Has a kernel add what was done to this node, such as a reload, to the audit log. It keeps trying
// while there is none that can, since that is just when people reload.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "kernel/timer.h"
#include "services/routing/requester.h"

namespace gyre {

// Used on the main thread's loop. The router must outlive it.
class AuditWriter {
 public:
  explicit AuditWriter(Router& router) : router_(router) {}
  ~AuditWriter();

  // The entry is whole. `then` is called once it is on disk, or after a second.
  void Write(v1::AuditEntry entry, Callback then);

 private:
  struct Unwritten {
    explicit Unwritten(Loop& loop) : timeout(loop), retry(loop) {}

    internal::Request request;
    Callback then;
    Timer timeout;
    Timer retry;
    std::optional<Requester> requester;
  };

  void Send(uint64_t number);

  Router& router_;
  uint64_t last_number_ = 0;
  std::map<uint64_t, Unwritten> unwritten_;
};

}  // namespace gyre
