// Opens a connection to PostgreSQL, and tells a server that refuses from one that is not ready. Any
// thread may call these.
#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"

struct pg_conn;

namespace gyre::postgres {

struct Disconnector {
  void operator()(pg_conn* connection) const;
};
using Connection = std::unique_ptr<pg_conn, Disconnector>;

// Connects to the first of the URL's hosts that accepts writes, with `name` as application_name. It
// blocks. It throws FAILED_PRECONDITION if waiting would not help, as with a wrong password, and
// otherwise UNAVAILABLE.
Connection Connect(const std::string& url, const std::string& name);

// A URL that means the same as `url`, but starts with the host that gave `connection`.
std::string WithAnsweringHostFirst(const std::string& url, pg_conn* connection);

// Throws a StoreError with one of libpq's messages, on one line.
[[noreturn]] void Throw(const std::string& message,
                        absl::StatusCode code = absl::StatusCode::kUnavailable);

}  // namespace gyre::postgres
