// The part of `gyre status` that only a kernel can tell: the limits and the pauses. Call from the
// thread that owns the ServerApi.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gyre/v1/flow.pb.h"
#include "services/json/json_writer.h"
#include "tools/gyre/client/server_api.h"

namespace gyre {

struct FlowStatus {
  // Gives up soon, since `gyre status` is needed most when no kernel can answer.
  static absl::StatusOr<FlowStatus> Ask(ServerApi& api);

  // Each table follows an empty line, and is left out if it has no rows.
  std::string Tables() const;
  void AddTo(JsonObject& status) const;

  std::vector<v1::LimitStatus> limits;
  std::vector<v1::Hold> pauses;
};

}  // namespace gyre
