#include "services/supervisor/web/idempotency_header.h"

#include <iomanip>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/json/job_check.h"

namespace gyre {

absl::StatusOr<std::string> ReadIdempotencyHeader(const std::vector<std::string>& values) {
  if (values.empty()) return std::string();
  if (values.size() > 1) return absl::InvalidArgumentError("the header is given twice");
  std::string key(absl::StripAsciiWhitespace(values.front()));
  if (key.starts_with('"')) {
    std::istringstream text(key);
    if (!(text >> std::quoted(key)) || text.peek() != std::istringstream::traits_type::eof()) {
      return absl::InvalidArgumentError("it starts with a quote, but is not one quoted string");
    }
  }
  // Its sender would go on to repeat the request, believing that to be safe.
  if (key.empty()) return absl::InvalidArgumentError("the header is empty");
  return key;
}

absl::Status ApplyIdempotencyHeader(const std::vector<std::string>& values, v1::JobSpec& job) {
  absl::StatusOr<std::string> key = ReadIdempotencyHeader(values);
  if (!key.ok() || key->empty()) return key.status();
  if (!job.idempotency_key().empty() && job.idempotency_key() != *key) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(*key), " differs from the body's idempotency_key, ",
                     Quoted(job.idempotency_key()), "; give only one of them"));
  }
  job.set_idempotency_key(*std::move(key));
  return CheckSendable(job);
}

}  // namespace gyre
