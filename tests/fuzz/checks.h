// What the fuzz targets have in common.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string>

#include "absl/status/status.h"
#include "services/common/text.h"

namespace gyre {

inline constexpr char kExampleJob[] =
    R"({"kind":"a","key":"\u00e9","payload":{"x":[1,2.5e3,null]},"delay":"1s","priority":-3,)"
    R"("max_attempts":"unlimited","timeout":"2m","metadata":{"a":"b"}})";

inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: this does not hold\n", where.file_name(), where.line());
  std::abort();
}

// What is accepted must reach its reader intact. Protobuf would refuse a string that is not UTF-8.
template <typename Message>
void RequireSendable(const Message& message) {
  Require(Message().ParseFromString(message.SerializeAsString()));
}

// A refusal is shown to people, so it must not carry their bytes raw.
inline bool Accepted(const absl::Status& status) {
  const std::string message(status.message());
  Require(Printable(message) == message);
  return status.ok();
}

}  // namespace gyre
