// Encodes the requests and replies that go between processes. Any thread may call these.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "services/protocol/messages.h"

namespace gyre {

// Each adds one to an encoded batch.
void AppendTo(std::string& batch, const Request& request);
void AppendTo(std::string& batch, const Reply& reply);

// Each adds those of an encoded batch, and returns false if it is malformed.
[[nodiscard]] bool DecodeBatch(std::string_view batch, std::vector<Request>& requests);
[[nodiscard]] bool DecodeBatch(std::string_view batch, std::vector<Reply>& replies);

}  // namespace gyre
