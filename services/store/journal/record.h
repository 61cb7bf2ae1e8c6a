// One record of a journal. Any thread may use it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "services/store/format.h"
#include "services/store/journal/net_effect.h"

namespace gyre {

// An encoded Commit as a journal holds it. Every later format keeps these fields and their
// checksum, so that a reader can tell a record that is too new for it from one that is damaged.
struct JournalRecord {
  static JournalRecord Of(uint64_t incarnation, uint64_t position, std::string_view commit);

  // Returns what is wrong with it, if it is damaged or is not at `expected_position`. Throws
  // NewerFormat if this gyre could not read all of it.
  [[nodiscard]] std::string AddTo(NetEffect& effect, uint64_t expected_position) const;

  uint64_t incarnation = 0;
  uint64_t position = 0;
  // The earliest format whose readers understand all of it.
  uint64_t format = kFormat;
  // Of all the other fields. It is 0 in format 1, which had none.
  uint64_t checksum = 0;
  std::string_view commit;
};

}  // namespace gyre
