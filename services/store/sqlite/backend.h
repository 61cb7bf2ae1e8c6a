// The store in a folder, on SQLite.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "services/store/backend.h"

namespace gyre {

// Opens the store in `folder`, which PrepareSqliteStore has readied, and adds `incarnation` to it.
// It blocks. Any number of incarnations may share a folder; the caller sees to it that no claim
// calls one of them dead while its process runs. Succeeded jobs expire by `clock`, which is read on
// the checkpointing thread.
absl::StatusOr<std::unique_ptr<Backend>> OpenSqliteBackend(
    const std::string& folder, uint64_t incarnation, const Retention& retention,
    std::function<absl::Time()> clock = absl::Now);

}  // namespace gyre
