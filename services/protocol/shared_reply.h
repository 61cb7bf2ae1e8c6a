// A reply that many callers may hold at once. Used on one thread.
#pragma once

#include <string>

#include "gyre/internal/peer.pb.h"

namespace gyre {

class SharedReply {
 public:
  // It leaves out whom the reply was for.
  explicit SharedReply(internal::Reply&& reply);

  const internal::Reply& get() const { return reply_; }
  // Within one process, equal for equal replies and for no others.
  const std::string& digest() const;

 private:
  internal::Reply reply_;
  mutable std::string digest_;  // Empty until it is asked for.
};

}  // namespace gyre
