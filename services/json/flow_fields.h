// The settings of flow control that are read from text, alike in flags and over HTTP. Any thread
// may call these. An error is INVALID_ARGUMENT, and its message goes after the name of the flag or
// field. Whether a value makes sense is for CheckFlowChange to say.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "gyre/v1/flow.pb.h"

namespace gyre {

// Reads "20/s" or "100/15m". The period is s, m, h, d or a duration.
absl::StatusOr<v1::Rate> ParseRate(const std::string& text);
// These write what ParseRate and ParseDuration read.
std::string RateText(const v1::Rate& rate);
std::string DurationText(const google::protobuf::Duration& duration);

absl::Status SetConcurrency(const std::string& text, v1::Limit& limit);
absl::Status SetRate(const std::string& text, v1::Limit& limit);
absl::Status SetBurst(const std::string& text, v1::Limit& limit);

absl::Status SetWeight(const std::string& text, v1::GroupSettings& group);

absl::Status SetKindMaxAttempts(const std::string& text, v1::KindSettings& kind);
absl::Status SetKindBackoff(const std::string& text, v1::KindSettings& kind);
absl::Status SetKindMaxBackoff(const std::string& text, v1::KindSettings& kind);
absl::Status SetKindTimeout(const std::string& text, v1::KindSettings& kind);
absl::Status SetKindMaxCrashes(const std::string& text, v1::KindSettings& kind);

}  // namespace gyre
