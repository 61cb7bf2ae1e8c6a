#include "services/json/job_check.h"

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"

namespace gyre {

absl::Status CheckSendable(const v1::JobSpec& job) {
  constexpr size_t kHighestPayloadLimit = size_t{64} << 20;
  if (job.payload().size() > kHighestPayloadLimit) {
    return absl::InvalidArgumentError(
        "the payload is over 64 MiB, the highest limit that a server can have");
  }
  return CheckJob(job, {.max_payload_bytes = kHighestPayloadLimit});
}

absl::Status CheckUtf8(const char* what, const std::string& text) {
  if (IsUtf8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the ", what, " ", Quoted(text), " is not UTF-8"));
}

}  // namespace gyre
