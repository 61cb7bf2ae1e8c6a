// An operation's identity, which is the same in every attempt that runs the same code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"
#include "services/protocol/entry_types.h"

namespace gyre::replay {

struct Point {
  // As a CANCEL entry names it, such as `step:charge#0`.
  std::string Label() const;
  // Whether that is its label, under either of its names.
  bool HasLabel(std::string_view label) const;
  // For people, such as `step "charge"`.
  std::string Describe() const;

  // The entry's type in lower case, or a word for an operation that has no named entry.
  std::string_view verb;
  std::string name;
  std::string was;
  // It may begin while entries are unreached.
  bool exempt = false;
  uint32_t occurrence = 0;
};

Point PointOf(const v1::Entry& entry);

// A permanent error, unless the server would take the name.
absl::Status CheckEntryName(std::string_view verb, std::string_view name);

// As in an Entry's payload_digest.
std::string Digest(std::string_view bytes);

}  // namespace gyre::replay
