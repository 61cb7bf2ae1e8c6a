#include "tools/gyre/commands/job_flags.h"

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/json/job_check.h"
#include "services/json/job_fields.h"
#include "tools/gyre/console/input.h"

namespace gyre {
namespace {

absl::Status AddPair(const std::string& pair, v1::JobSpec& job) {
  const size_t equals = pair.find('=');
  if (equals == 0 || equals == std::string::npos) {
    return absl::InvalidArgumentError(Quoted(pair) + " is not NAME=VALUE");
  }
  return AddMetadata(pair.substr(0, equals), pair.substr(equals + 1), job);
}

}  // namespace

absl::StatusOr<v1::JobSpec> MakeJob(const JobFlags& flags) {
  v1::JobSpec job;
  job.set_kind(flags.kind);
  job.set_key(flags.key);
  job.set_idempotency_key(flags.idempotency_key);
  absl::Status status;
  const auto read = [&](const char* flag, const std::optional<std::string>& text, auto set) {
    if (const absl::Status fault = text ? set(*text, job) : absl::OkStatus(); !fault.ok()) {
      status.Update(absl::InvalidArgumentError(absl::StrCat(flag, ": ", fault.message())));
    }
  };
  read("--delay", flags.delay, SetDelay);
  read("--at", flags.at, SetAt);
  read("--priority", flags.priority, SetPriority);
  read("--max-attempts", flags.max_attempts, SetMaxAttempts);
  read("--timeout", flags.timeout, SetTimeout);
  for (const std::string& pair : flags.metadata) read("--metadata", pair, AddPair);
  status.Update(CheckSendable(job));

  if (flags.payload != "-") {
    job.set_payload(flags.payload);
  } else if (status.ok()) {
    status = ReadInput("-", [&job](std::string_view piece) {
      job.mutable_payload()->append(piece);
      return CheckSendable(job);
    });
  }
  if (!status.ok()) return status;
  return job;
}

}  // namespace gyre
