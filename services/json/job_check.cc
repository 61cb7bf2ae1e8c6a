#include "services/json/job_check.h"

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"

namespace gyre {
namespace {

constexpr size_t kHighestPayloadLimit = size_t{64} << 20;
constexpr size_t kMaxReasonBytes = 120;

}  // namespace

absl::Status CheckSendable(const v1::JobSpec& job) {
  if (absl::Status status = CheckSendablePayload(job.payload()); !status.ok()) return status;
  return CheckJob(job, {.max_payload_bytes = kHighestPayloadLimit});
}

absl::Status CheckSendablePayload(const std::string& payload) {
  if (payload.size() <= kHighestPayloadLimit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the payload is over 64 MiB, the highest limit that a server can have");
}

absl::Status CheckUtf8(const char* what, const std::string& text) {
  if (IsUtf8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the ", what, " ", Quoted(text), " is not UTF-8"));
}

std::string ReasonInJsonError(std::string_view error) {
  // Its text is "[id] where - reason; last read: 'token'", and a token can be huge.
  error = error.substr(0, error.find("; last read"));
  const size_t dash = error.find(" - ");
  error.remove_prefix(dash != std::string_view::npos ? dash + 3 : error.find(' ') + 1);
  return Printable(error.substr(0, kMaxReasonBytes));
}

}  // namespace gyre
