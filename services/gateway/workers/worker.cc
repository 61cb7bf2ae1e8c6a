// A worker's stream from its hello to its end. worker_leases.cc has what happens in between.

#include "services/gateway/workers/worker.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/util/time_util.h"
#include "services/common/log.h"

namespace gyre {
namespace {

constexpr size_t kMaxNameBytes = 256;
// Of held leases, of outcomes and of calls in one message.
constexpr int kMaxItems = 50'000;
constexpr size_t kMaxKindsLogged = 10;

// Reading pauses while this much is on its way to the jobs' owners.
constexpr size_t kPauseReadingBytes = size_t{16} << 20;
// A worker that has this much unread gets no more jobs.
constexpr size_t kPauseAssigningBytes = size_t{64} << 20;
// Receipts and answers come whether or not it reads them. Past this the stream ends.
constexpr size_t kMaxUnreadBytes = size_t{256} << 20;

// Silence is counted in ticks of a timer that does not catch up, so however long this kernel's own
// loop is blocked, the worker is charged one tick.
constexpr int kTicksPerTimeout = 10;

}  // namespace

Worker::Worker(Broker& broker, Callback on_change)
    : broker_(broker),
      on_change_(std::move(on_change)),
      occupancy_(broker.loop(), broker.terms().isolation,
                 [this] {
                   if (seat_.has_value()) broker_.Wake(*seat_);
                 }),
      hold_timer_(broker.loop()),
      silence_timer_(broker.loop()) {
  silence_timer_.StartInterval(broker_.terms().timeout / kTicksPerTimeout,
                               [this] { CountSilence(); });
}

Worker::~Worker() { Release(); }

bool Worker::wants_input() const {
  return !draining_.has_value() && !ending_.has_value() && forwarding_bytes_ < kPauseReadingBytes;
}

int Worker::room() const {
  if (draining_.has_value() || paused_ || responses_.bytes() >= kPauseAssigningBytes) return 0;
  return slots_ - static_cast<int>(occupancy_.running());
}

void Worker::Take(v1::WorkRequest batch) {
  if (draining_.has_value() || ending_.has_value()) return;
  silent_ticks_ = 0;
  absl::Status status = Check(batch);
  if (status.ok() && batch.has_hello()) status = Greet(batch.hello());
  if (!status.ok()) return End(status);
  if (batch.has_slots()) {
    slots_ = static_cast<int>(batch.slots());
    broker_.SetSlots(*seat_, slots_);
  }
  for (v1::Call& call : *batch.mutable_calls()) TakeCall(std::move(call));
  TakeOutcomes(*batch.mutable_outcomes());
  Changed();
}

absl::Status Worker::Check(const v1::WorkRequest& batch) const {
  if (batch.has_hello() == seat_.has_value()) {
    return absl::InvalidArgumentError(
        "a hello belongs in a stream's first message, and only there");
  }
  if (batch.hello().name().size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker's name is over the limit of ", kMaxNameBytes, " bytes"));
  }
  if (batch.slots() > kMaxSlots) {
    return absl::InvalidArgumentError(
        absl::StrCat(batch.slots(), " slots are over the limit of ", kMaxSlots));
  }
  if (std::max({batch.hello().held_size(), batch.outcomes_size(), batch.calls_size()}) >
      kMaxItems) {
    return absl::InvalidArgumentError(
        absl::StrCat("a batch is over the limit of ", kMaxItems, " leases, outcomes or calls"));
  }
  return absl::OkStatus();
}

absl::Status Worker::Greet(const v1::Hello& hello) {
  name_ = hello.name();
  std::vector<std::string> kinds(hello.kinds().begin(), hello.kinds().end());
  const absl::StatusOr<Broker::SeatId> seat = broker_.Join(*this, kinds);
  if (!seat.ok()) return seat.status();
  seat_ = *seat;

  if (kinds.size() > kMaxKindsLogged) {
    kinds.resize(kMaxKindsLogged);
    kinds.emplace_back("...");
  }
  LogInfo("a worker connected",
          {{"worker", name_}, {"kinds", absl::StrJoin(kinds, ",")}, {"held", hello.held_size()}});

  v1::Welcome welcome;
  *welcome.mutable_heartbeat() = google::protobuf::util::TimeUtil::NanosecondsToDuration(
      absl::ToInt64Nanoseconds(broker_.terms().timeout / 3));
  welcome.set_max_payload_bytes(broker_.terms().max_payload_bytes);
  responses_.Add(v1::WorkResponse::kWelcomeFieldNumber, welcome);

  for (const v1::Lease& lease : hello.held()) Readmit(lease);
  return absl::OkStatus();
}

std::optional<std::string> Worker::NextResponse() {
  if (responses_.bytes() >= kPauseAssigningBytes && seat_.has_value()) broker_.Wake(*seat_);
  return responses_.Pop();
}

void Worker::SetPaused(bool paused) {
  if (std::exchange(paused_, paused) && !paused && seat_.has_value()) broker_.Wake(*seat_);
}

void Worker::CountSilence() {
  // It is not silent if nobody listens.
  silent_ticks_ = wants_input() ? silent_ticks_ + 1 : 0;
  if (silent_ticks_ <= kTicksPerTimeout) return;
  End(absl::UnavailableError(absl::StrCat("the worker was silent for ",
                                          absl::FormatDuration(broker_.terms().timeout),
                                          ", the server's --worker-timeout")));
}

void Worker::Changed() {
  if (ending_.has_value()) return;
  if (responses_.bytes() > kMaxUnreadBytes + 2 * broker_.terms().max_payload_bytes) {
    return End(absl::UnavailableError("256 MiB of responses are unread; resume on a new stream"));
  }
  if (draining_.has_value() && outcomes_ == 0) return End(*draining_);
  if (seat_.has_value()) broker_.Wake(*seat_);
  on_change_();
}

void Worker::Drain(const absl::Status& status) {
  if (!draining_.has_value()) draining_ = status;
  Changed();
}

void Worker::End(const absl::Status& status) {
  if (ending_.has_value()) return;
  ending_ = status;
  const std::string reason = status.ok() ? "its stream ended" : std::string(status.message());
  if (seat_.has_value()) {
    LogInfo("a worker left", {{"worker", name_}, {"reason", reason}, {"held", held_.size()}});
  } else if (!status.ok() && !draining_.has_value()) {
    LogWarning("a worker was not admitted", {{"worker", name_}, {"reason", reason}});
  }
  Release();
  on_change_();
}

void Worker::Release() {
  if (seat_.has_value()) broker_.Leave(*seat_);
  seat_.reset();
  // The worker never saw these, so they need not run out.
  for (const v1::Lease& lease : responses_.Shed()) {
    Forget(KeyOf(lease).value_or(LeaseKey()));
    broker_.HandBack(lease);
  }
  ReportLosses();
  held_.clear();
  unheld_.clear();
  hold_timer_.Stop();
  silence_timer_.Stop();
}

void Worker::ReportLosses() {
  std::vector<internal::Loss> losses;
  for (const auto& [lease, held] : held_) {
    if (held.revoked) continue;
    internal::Loss& loss = losses.emplace_back();
    WriteLease(lease, *loss.mutable_lease());
    loss.set_waiting(!held.calls.empty());
    loss.set_running(occupancy_.running());
    loss.set_suspects(occupancy_.suspects());
  }
  broker_.ReportLosses(losses);
}

}  // namespace gyre
