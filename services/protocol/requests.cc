#include "services/protocol/requests.h"

#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "services/common/job_id.h"
#include "services/common/text.h"

namespace gyre {
namespace {

uint64_t RandomBits() {
  thread_local absl::BitGen bits;
  return absl::Uniform<uint64_t>(bits);
}

absl::Status CheckString(const char* what, const std::string& text, size_t limit) {
  if (!IsUtf8(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ", what, " ", Quoted(text), " is not UTF-8"));
  }
  return text.size() > limit ? TooManyBytes(what, text.size(), limit) : absl::OkStatus();
}

absl::Status CheckId(const std::string& id) {
  if (ParseJobId(id).has_value()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("there is no job ", Quoted(id), ": an id has 16 hexadecimal digits"));
}

}  // namespace

absl::Status CheckNamesActor(const std::string& kind, const std::string& key) {
  if (absl::Status status = CheckActor(kind, key); !status.ok()) return status;
  if (key.empty()) return absl::InvalidArgumentError("an actor's key cannot be empty");
  return absl::OkStatus();
}

absl::StatusOr<internal::Request> WaitFor(const std::string& id) {
  const std::optional<JobId> job = ParseJobId(id);
  if (!job.has_value()) return CheckId(id);
  internal::Request request;
  request.set_wait(*job);
  return request;
}

absl::StatusOr<internal::Request> WhyOf(const std::string& id) {
  absl::StatusOr<internal::Request> request = WaitFor(id);
  if (request.ok()) request->set_why(request->wait());
  return request;
}

absl::StatusOr<internal::Request> LogOf(const std::string& id, uint64_t first) {
  if (absl::Status status = CheckId(id); !status.ok()) return status;
  internal::Request request;
  request.mutable_log()->set_id(id);
  request.mutable_log()->set_first(first);
  return request;
}

absl::Status CheckSignal(const v1::SignalRequest& signal, const Limits& limits) {
  const bool to_actor = !signal.kind().empty() || !signal.key().empty();
  if (to_actor != signal.id().empty()) {
    return absl::InvalidArgumentError("a signal needs either a job's id, or a kind and a key");
  }
  if (signal.name().empty()) return absl::InvalidArgumentError("a signal's name cannot be empty");
  absl::Status status = CheckString("signal's name", signal.name(), kMaxEntryNameBytes);
  status.Update(CheckString("idempotency key", signal.idempotency_key(), kMaxKeyBytes));
  if (signal.payload().size() > limits.max_payload_bytes) {
    status.Update(PayloadTooLarge("payload", signal.payload().size(), limits));
  }
  status.Update(to_actor ? CheckNamesActor(signal.kind(), signal.key()) : CheckId(signal.id()));
  return status;
}

std::string RandomIdempotencyKey() {
  return absl::StrCat(absl::Hex(RandomBits(), absl::kZeroPad16),
                      absl::Hex(RandomBits(), absl::kZeroPad16));
}

absl::StatusOr<internal::Request> SignalOf(v1::SignalRequest signal, const Limits& limits) {
  if (absl::Status status = CheckSignal(signal, limits); !status.ok()) return status;
  if (signal.idempotency_key().empty()) signal.set_idempotency_key(RandomIdempotencyKey());
  internal::Request request;
  *request.mutable_signal() = std::move(signal);
  return request;
}

std::optional<internal::Request> HeadFor(const v1::SignalRequest& signal) {
  if (!signal.id().empty()) return {};
  internal::Request request;
  request.mutable_head()->set_kind(signal.kind());
  request.mutable_head()->set_key(signal.key());
  return request;
}

void AddressSignal(const internal::Reply& head, v1::SignalRequest& signal) {
  signal.set_id(head.report().job().id());
  signal.clear_kind();
  signal.clear_key();
}

absl::StatusOr<internal::Request> HistoryOf(const std::string& id, uint32_t position) {
  if (absl::Status status = CheckId(id); !status.ok()) return status;
  internal::Request request;
  request.mutable_history()->set_id(id);
  request.mutable_history()->set_position(position);
  return request;
}

absl::StatusOr<internal::Request> TreeOf(const std::string& id) {
  if (absl::Status status = CheckId(id); !status.ok()) return status;
  internal::Request request;
  request.mutable_tree()->set_id(id);
  return request;
}

absl::Status CheckRewind(const v1::RewindRequest& rewind) {
  if (rewind.to().empty() != rewind.has_position()) {
    return absl::InvalidArgumentError(
        "a rewind needs either the name of an entry, or its position");
  }
  absl::Status status = CheckString("entry's name", rewind.to(), kMaxEntryNameBytes);
  status.Update(CheckId(rewind.id()));
  return status;
}

absl::StatusOr<internal::Request> RewindOf(const v1::RewindRequest& rewind) {
  if (absl::Status status = CheckRewind(rewind); !status.ok()) return status;
  internal::Request request;
  *request.mutable_rewind() = rewind;
  // A job that has never been rewound remembers 0.
  request.set_nonce(RandomBits() | 1);
  return request;
}

}  // namespace gyre
