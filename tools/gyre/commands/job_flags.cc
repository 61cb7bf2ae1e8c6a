#include "tools/gyre/commands/job_flags.h"

#include "services/common/text.h"
#include "services/json/job_check.h"
#include "services/json/job_fields.h"
#include "tools/gyre/commands/flag_reader.h"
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
  job.set_group(flags.group);
  FlagReader reader(job);
  reader.Read("--delay", flags.delay, SetDelay);
  reader.Read("--at", flags.at, SetAt);
  reader.Read("--debounce", flags.debounce, SetDebounceKey);
  reader.Read("--window", flags.window, SetWindow);
  reader.Read("--max-wait", flags.max_wait, SetMaxWait);
  reader.Read("--expire-after", flags.expire_after, SetExpiry);
  reader.Read("--priority", flags.priority, SetPriority);
  reader.Read("--max-attempts", flags.max_attempts, SetMaxAttempts);
  reader.Read("--timeout", flags.timeout, SetTimeout);
  for (const std::string& pair : flags.metadata) reader.Read("--metadata", pair, AddPair);
  absl::Status status = reader.status();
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
