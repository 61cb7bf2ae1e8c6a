// The store in a folder, on SQLite.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "services/store/backend.h"

namespace gyre {

// Opens the store in `folder`, which PrepareSqliteStore has readied, and adds `incarnation` to it.
// It blocks. Any number of incarnations may share a folder; the caller sees to it that no claim
// calls one of them dead while its process runs.
absl::StatusOr<std::unique_ptr<Backend>> OpenSqliteBackend(const std::string& folder,
                                                           uint64_t incarnation,
                                                           const Retention& retention);

}  // namespace gyre
