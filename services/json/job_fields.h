// The fields of a job that are read from text, alike in flags and in job files. Any thread may call
// these. An error is INVALID_ARGUMENT, and its message goes after the name of the flag or field.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

// RFC 3339, within the years that a Timestamp can hold.
absl::StatusOr<absl::Time> ParseTime(const std::string& text);

absl::Status SetDelay(const std::string& text, v1::JobSpec& job);
absl::Status SetAt(const std::string& text, v1::JobSpec& job);
absl::Status SetPriority(const std::string& text, v1::JobSpec& job);
absl::Status SetMaxAttempts(const std::string& text, v1::JobSpec& job);
absl::Status SetTimeout(const std::string& text, v1::JobSpec& job);
absl::Status SetDebounceKey(const std::string& text, v1::JobSpec& job);
absl::Status SetWindow(const std::string& text, v1::JobSpec& job);
absl::Status SetMaxWait(const std::string& text, v1::JobSpec& job);
absl::Status SetExpiry(const std::string& text, v1::JobSpec& job);
absl::Status AddMetadata(const std::string& name, const std::string& value, v1::JobSpec& job);

}  // namespace gyre
