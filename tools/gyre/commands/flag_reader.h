// Reads flags into the fields of a message, and names the first flag that is wrong.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace gyre {

// The items of a flag that may be repeated, and may have several with commas between.
inline std::vector<std::string> AtCommas(const std::vector<std::string>& lists) {
  if (lists.empty()) return {};
  return absl::StrSplit(absl::StrJoin(lists, ","), ',');
}

// It belongs to one thread, and the message outlives it.
template <typename Message>
class FlagReader {
 public:
  explicit FlagReader(Message& message) : message_(message) {}

  // A flag that was not given leaves its field alone.
  void Read(const char* flag, const std::optional<std::string>& text,
            absl::Status (*set)(const std::string&, Message&)) {
    if (!text.has_value() || !status_.ok()) return;
    const absl::Status fault = set(*text, message_);
    if (!fault.ok())
      status_ = absl::InvalidArgumentError(absl::StrCat(flag, ": ", fault.message()));
  }

  const absl::Status& status() const { return status_; }

 private:
  Message& message_;
  absl::Status status_;
};

}  // namespace gyre
