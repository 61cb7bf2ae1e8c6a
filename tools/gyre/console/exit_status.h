// A command ends with an absl::Status. Main prints its message, and its code picks the exit status.
#pragma once

#include "absl/status/status.h"

namespace gyre {

inline int ExitStatusFor(const absl::Status& outcome) {
  switch (outcome.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kAborted:  // A job failed.
    case absl::StatusCode::kNotFound:
      return 1;
    case absl::StatusCode::kInvalidArgument:  // Bad usage or input.
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kOutOfRange:
      return 2;
    default:  // The server was unreachable or refused.
      return 3;
  }
}

}  // namespace gyre
