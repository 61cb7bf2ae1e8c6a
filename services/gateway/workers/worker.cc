#include "services/gateway/workers/worker.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "services/common/log.h"
#include "services/common/text.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

constexpr size_t kMaxNameBytes = 256;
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
// A worker that reports its lag, and falls silent for this long, is blocked. Jobs would lie unread.
constexpr int kSecondsUntilBlocked = 3;

}  // namespace

Worker::Worker(Broker& broker, Callback on_change, const SharedCaller& caller)
    : broker_(broker),
      on_change_(std::move(on_change)),
      occupancy_(broker.loop(), broker.terms().isolation, [this] { WakeBroker(); }),
      held_(broker, name_, ScopeOf(caller) != nullptr ? caller : nullptr, occupancy_, responses_,
            [this](const absl::Status& status) { status.ok() ? Changed() : End(status); }),
      operations_(broker, *this, held_, responses_,
                  [this](const absl::Status& status) { status.ok() ? Changed() : End(status); }),
      silence_timer_(broker.loop()),
      second_timer_(broker.loop()) {
  silence_timer_.StartInterval(broker_.terms().timeout / kTicksPerTimeout,
                               [this] { CountSilence(); });
}

Worker::~Worker() { Release(); }

bool Worker::wants_input() const {
  return !draining_.has_value() && !ending_.has_value() &&
         completing_bytes_ + held_.calling_bytes() + operations_.bytes() < kPauseReadingBytes;
}

int Worker::room() const {
  if (draining_.has_value() || paused_ || responses_.bytes() >= kPauseAssigningBytes) return 0;
  if (seconds_without_news_ >= kSecondsUntilBlocked) return 0;
  return slots_ - static_cast<int>(occupancy_.running());
}

void Worker::Take(v1::WorkRequest batch) {
  if (draining_.has_value() || ending_.has_value()) return;
  silent_ticks_ = seconds_without_news_ = 0;
  absl::Status status = Check(batch);
  if (status.ok() && batch.has_hello()) status = TakeHello(batch.hello());
  if (!status.ok()) return End(status);
  std::vector<v1::Lease> malformed;
  absl::StatusOr<std::vector<Outcome>> outcomes = TakeOutcomes(batch, malformed);
  if (!outcomes.ok()) return End(outcomes.status());
  if (loop_reports_.has_value()) loop_reports_->Take(batch);
  if (batch.has_lag()) NoteLag(ToDuration(batch.lag()));
  if (batch.has_slots()) SetSlots(static_cast<int>(batch.slots()));
  for (v1::Call& call : *batch.mutable_calls()) held_.Call(std::move(call));
  operations_.Start(std::move(*batch.mutable_operations()), slots_);
  for (v1::Notes& notes : *batch.mutable_notes()) notes_.Send(std::move(notes));
  for (const v1::Lease& lease : malformed) responses_.Refuse(lease, kMalformedLease);
  Complete(*std::move(outcomes));
  Changed();
}

void Worker::NoteLag(absl::Duration lag) {
  SetDuration(*about_.mutable_lag(), absl::Microseconds(Micros(lag)));
  if (second_timer_.active()) return;
  second_timer_.StartInterval(absl::Seconds(1), [this] { CountSecondWithoutNews(); });
}

void Worker::Describe(v1::WorkerStatus& status) const {
  status = about_;
  status.set_name(name_);
  for (const ServedKind* kind : registration_->kinds) status.add_kinds(kind->name);
  status.set_group(registration_->kinds.front()->group);
  status.set_slots(slots_);
  status.set_running(occupancy_.running());
  if (seconds_without_news_ >= kSecondsUntilBlocked) {
    SetDuration(*status.mutable_lag(), absl::Seconds(seconds_without_news_ - 1));
  }
}

void Worker::SetSlots(int slots) {
  for (const ServedKind* kind : registration_->kinds) kind->stats->worker_slots.Add(slots - slots_);
  slots_ = slots;
}

void Worker::Assign(Leased leased) {
  if (!held_.Admit(leased)) return;
  responses_.Assign(std::move(leased));
  on_change_();
}

void Worker::Complete(std::vector<Outcome> outcomes) {
  // A second copy goes the same way, so that its refusal does not come before the first's receipt.
  for (const Outcome& outcome : outcomes) {
    held_.Forget(outcome.lease);
    completing_bytes_ += WeightOf(outcome);
  }
  broker_.Complete(std::move(outcomes), name_, held_.caller(),
                   [this, alive = std::weak_ptr(alive_)](auto receipts) {
                     if (!alive.expired() && !ending_.has_value()) OnReceipts(receipts);
                   });
}

void Worker::OnReceipts(const absl::StatusOr<Broker::Receipts>& receipts) {
  // They may or may not be on disk, and only the worker still has a copy.
  if (!receipts.ok()) return End(absl::UnavailableError(receipts.status().message()));
  completing_bytes_ -= receipts->weight;
  auto ended = receipts->ended.begin();
  for (uint32_t index = 0; index < receipts->leases.size(); ++index) {
    if (ended != receipts->ended.end() && *ended == index) {
      responses_.Refuse(LeaseOf(receipts->leases[*ended++]), kLeaseEnded);
    } else {
      responses_.Record(receipts->leases[index]);
    }
  }
  Changed();
}

absl::Status Worker::Check(const v1::WorkRequest& batch) const {
  if (batch.has_hello() == (registration_ != nullptr)) {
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
  if (std::max<size_t>(
          std::max({batch.hello().held_size(), batch.calls_size(), batch.operations_size()}),
          CountOutcomes(batch)) > kMaxWorkItems) {
    return TooManyWorkItems();
  }
  return absl::OkStatus();
}

absl::Status Worker::TakeHello(const v1::Hello& hello) {
  name_ = hello.name();
  about_.set_host(FrontAsUtf8(hello.host(), kMaxNameBytes));
  about_.set_version(FrontAsUtf8(hello.version(), kMaxNameBytes));
  SetTime(*about_.mutable_connected(), Micros(absl::Now() - absl::UnixEpoch()));
  std::vector<std::string> kinds(hello.kinds().begin(), hello.kinds().end());
  absl::StatusOr<std::unique_ptr<Registration>> registration =
      broker_.Join(*this, kinds, hello.workflows(), ScopeOf(held_.caller()));
  if (!registration.ok()) return registration.status();
  registration_ = *std::move(registration);
  loop_reports_.emplace(broker_.loop_reports(), hello, held_.caller());

  if (kinds.size() > kMaxKindsLogged) {
    kinds.resize(kMaxKindsLogged);
    kinds.emplace_back("...");
  }
  LogInfo("a worker connected",
          {{"worker", name_}, {"kinds", absl::StrJoin(kinds, ",")}, {"held", hello.held_size()}});

  v1::Welcome welcome;
  SetDuration(*welcome.mutable_heartbeat(), broker_.terms().timeout / 3);
  SetDuration(*welcome.mutable_stall_after(), broker_.terms().stall_after);
  welcome.set_max_payload_bytes(broker_.terms().max_payload_bytes);
  welcome.set_compact(hello.compact());
  welcome.set_workflows(hello.workflows());
  responses_.Welcome(std::move(welcome));

  for (const v1::Lease& lease : hello.held()) held_.Readmit(lease);
  return absl::OkStatus();
}

std::optional<std::string> Worker::NextResponse() {
  if (responses_.bytes() >= kPauseAssigningBytes) WakeBroker();
  return responses_.Pop();
}

void Worker::SetPaused(bool paused) {
  if (std::exchange(paused_, paused) != paused) WakeBroker();
}

void Worker::WakeBroker() {
  if (registration_ != nullptr) broker_.Wake(*registration_);
}

void Worker::CountSilence() {
  // It is not silent if nobody listens.
  silent_ticks_ = wants_input() ? silent_ticks_ + 1 : 0;
  if (silent_ticks_ <= kTicksPerTimeout) return;
  End(absl::UnavailableError(absl::StrCat("the worker was silent for ",
                                          absl::FormatDuration(broker_.terms().timeout),
                                          ", the server's --worker-timeout")));
}

void Worker::CountSecondWithoutNews() {
  if (wants_input() && ++seconds_without_news_ == kSecondsUntilBlocked) WakeBroker();
}

void Worker::Changed() {
  if (ending_.has_value()) return;
  if (responses_.bytes() > kMaxUnreadBytes + 2 * broker_.terms().max_payload_bytes) {
    return End(absl::UnavailableError("256 MiB of responses are unread; resume on a new stream"));
  }
  if (draining_.has_value() && completing_bytes_ == 0) return End(*draining_);
  WakeBroker();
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
  if (registration_ != nullptr) {
    LogInfo("a worker left", {{"worker", name_}, {"reason", reason}, {"held", held_.size()}});
  } else if (!status.ok() && !draining_.has_value()) {
    LogWarning("a worker was not admitted", {{"worker", name_}, {"reason", reason}});
  }
  Release();
  on_change_();
}

void Worker::Release() {
  if (registration_ != nullptr) {
    SetSlots(0);
    broker_.Leave(std::move(registration_));
  }
  // The worker never saw these, so they need not run out.
  const std::vector<LeaseKey> unseen = responses_.Shed();
  for (const LeaseKey& lease : unseen) held_.Forget(lease);
  broker_.HandBack(unseen);
  held_.Lose();
  operations_.Close();
  loop_reports_.reset();
  silence_timer_.Stop();
  second_timer_.Stop();
}

}  // namespace gyre
