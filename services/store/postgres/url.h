// A PostgreSQL store's URL, which may hold a password.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace gyre {

inline bool IsPostgresUrl(std::string_view store) {
  return store.starts_with("postgresql://") || store.starts_with("postgres://");
}

// Whether a store's name that is no such URL looks like a try at one, or at libpq's other form. It
// is then no folder, and must not be shown.
inline bool MayHoldPassword(std::string_view store) {
  return store.find("://") != std::string_view::npos ||
         store.find("password=") != std::string_view::npos;
}

// Names the database in words that are safe to show. The error never quotes the URL.
absl::StatusOr<std::string> DescribePostgresUrl(const std::string& url);

}  // namespace gyre
