// Makes a job of what was given on the command line. Call from the thread that owns the console.
#pragma once

#include "absl/status/statusor.h"
#include "gyre/v1/jobs.pb.h"
#include "tools/gyre/commands/commands.h"

namespace gyre {

// The job passes CheckSendable. Stdin is read only once everything else is known to be right.
absl::StatusOr<v1::JobSpec> MakeJob(const JobFlags& flags);

}  // namespace gyre
