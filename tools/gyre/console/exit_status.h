// A command ends with an absl::Status. Main prints its message, and its code picks the exit status.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace gyre {

inline constexpr char kExitStatusPayload[] = "gyre/exit-status";

// For the few errors that have an exit status of their own, from 1 to 255.
inline absl::Status ErrorWithExitStatus(int exit_status, const std::string& message) {
  absl::Status error = absl::UnknownError(message);
  error.SetPayload(kExitStatusPayload, absl::Cord(std::string(1, static_cast<char>(exit_status))));
  return error;
}

inline int ExitStatusFor(const absl::Status& outcome) {
  if (const auto own = outcome.GetPayload(kExitStatusPayload)) {
    return static_cast<unsigned char>((*own)[0]);
  }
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
