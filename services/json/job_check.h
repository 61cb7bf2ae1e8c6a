// What can be known to be wrong with a job without asking a server. Any thread may call this.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

// INVALID_ARGUMENT, with the field and its limit, if no server would take `job`.
absl::Status CheckSendable(const v1::JobSpec& job);
absl::Status CheckSendablePayload(const std::string& payload);

// Protobuf would send a string that is not UTF-8, and the server would fail to parse the request.
absl::Status CheckUtf8(const char* what, const std::string& text);

// The part of an error of the JSON library's that is fit to show.
std::string ReasonInJsonError(std::string_view error);

}  // namespace gyre
