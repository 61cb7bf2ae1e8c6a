// Reads the settings of flow control from their JSON forms. Any thread may call these. An error is
// INVALID_ARGUMENT and names the field or the column. Whether the values make sense together is for
// CheckFlowChange to say.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "gyre/v1/flow.pb.h"

namespace gyre {

// These leave the name of the limit, the group or the kind alone.
absl::Status ParseLimit(std::string_view body, v1::Limit& limit);
absl::Status ParseGroupSettings(std::string_view body, v1::GroupSettings& group);
absl::Status ParseKindSettings(std::string_view body, v1::KindSettings& kind);

absl::Status ParseSelection(std::string_view body, v1::Selection& selection);

}  // namespace gyre
