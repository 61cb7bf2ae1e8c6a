// The stored format's number, and the checksums that it keeps. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "services/store/error.h"

namespace gyre {

class NetEffect;

// The format that this gyre writes, and the latest that it reads. Raise it, with a migration,
// when the last release would misread what is stored.
inline constexpr uint64_t kFormat = 2;

// `what`, a store or a part of one, has a format past kFormat.
StoreError NewerFormat(std::string_view what, uint64_t format);

// `what` has an older format, and only a server that is starting may migrate it.
StoreError OlderFormat(std::string_view what, uint64_t format);

// XXH3-64. It is stored, so it may never change.
uint64_t Checksum(std::string_view bytes, uint64_t seed = 0);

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
