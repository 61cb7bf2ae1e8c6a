// Between a handler's errors and the protocol's failures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gyre/v1/workers.pb.h"

namespace gyre::replay {

// The failed entries that an error tells of. They travel inside it, through the handler.
struct Causes {
  std::vector<uint32_t> positions;
  // How many entries the handler had begun or matched when it was given the error.
  uint64_t begun = 0;
};

void AttachCauses(const Causes& causes, absl::Status& error);
std::optional<Causes> CausesOf(const absl::Status& error);

// The error's message, as a Protobuf string may hold it.
std::string TextOf(const absl::Status& error);

// With what Permanent, RetryAfter or Snooze put into the error, and without causes.
v1::Outcome FailureOf(const absl::Status& error);

}  // namespace gyre::replay
