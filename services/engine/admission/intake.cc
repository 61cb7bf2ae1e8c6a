#include "services/engine/admission/intake.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr size_t kSubmissionsPerTurn = 512;
// Of one partition, when a client sends a thousand jobs at a time.
constexpr size_t kUsualBatch = 8;
constexpr absl::Duration kThrottleFor = absl::Milliseconds(2);

// Whether `first`, which has the fingerprint of the submission, is the same job.
absl::Status CheckSame(const LiveJob& first, const Arrival& again) {
  const Spec& was = first.spec();
  const Spec& is = again.spec;
  if (was.kind() != is.kind() || was.key() != is.key() ||
      was.idempotency_key() != is.idempotency_key()) {
    return absl::FailedPreconditionError(
        "this idempotency key has the same 64-bit fingerprint as another; choose a different one");
  }
  // A caller gets the same answer in every attempt, even if it words its call differently.
  if (was.payload() == is.payload() || !again.callers.empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(
      "job ", FormatJobId(first.id()), " has the same idempotency key and a different payload"));
}

template <typename... Parts>
absl::Status Full(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

}  // namespace

Intake::Intake(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, Audience& audience)
    : context_(context),
      jobs_(jobs),
      lifecycle_(lifecycle),
      audience_(audience),
      throttle_(context.loop),
      sender_sweep_(context.loop) {
  sender_sweep_.Unref();
  sender_sweep_.StartInterval(absl::Minutes(1), [this] { ExpireSenders(); });
}

void Intake::Submit(Partition partition, Arrival&& arrival, Asker asker) {
  std::vector<Pending>& pending = desks_[partition].pending;
  if (pending.empty()) {
    waiting_.push_back(partition);
    pending.reserve(kUsualBatch);
  }
  const bool keyed = !arrival.spec.idempotency_key().empty();
  const uint64_t fingerprint = keyed ? Fingerprint(arrival.spec) : 0;
  if (keyed) jobs_.shard(partition)->fingerprints.prefetch(fingerprint);
  pending.push_back({std::move(arrival), std::move(asker), fingerprint});
  context_.loop.NextTick(*this);
}

void Intake::Run() {
  size_t taken = 0;
  for (size_t turns = waiting_.size(); turns > 0; --turns) {
    if (jobs_.CrowdedForSubmissions()) {
      return throttle_.Start(kThrottleFor, [this] { context_.loop.NextTick(*this); });
    }
    if (taken >= kSubmissionsPerTurn) return context_.loop.SetImmediate(*this);
    const Partition partition = waiting_.front();
    waiting_.pop_front();
    Shard& shard = *jobs_.shard(partition);
    bool ready = true;
    for (Pending& pending : desks_[partition].pending) ready &= Prepare(shard, pending);
    if (!ready) {
      waiting_.push_back(partition);
      continue;
    }
    taken += desks_[partition].pending.size();
    for (Pending& pending : std::exchange(desks_[partition].pending, {})) Take(shard, pending);
  }
  if (waiting_.empty() || std::exchange(awaits_lookups_, true)) return;
  context_.store.AfterLookups([this] {
    awaits_lookups_ = false;
    context_.loop.NextTick(*this);
  });
}

bool Intake::Prepare(Shard& shard, Pending& pending) {
  const Spec& job = pending.arrival.spec;
  if (!job.idempotency_key().empty()) {
    // The job that has the fingerprint may have expired since.
    const auto owner = shard.fingerprints.find(pending.fingerprint);
    if (owner != shard.fingerprints.end() && owner->second.job != pending.compared_with &&
        shard.FindJob(owner->second.job) == nullptr) {
      CheckFingerprint(pending, owner->second.job);
    }
  }
  const bool wanted = pending.arrival.token.from_outbox || context_.kinds.HasRoomFor(job.kind());
  pending.kind = wanted ? &jobs_.KindNamed(job.kind()) : nullptr;
  const bool needs_actor = pending.kind != nullptr && !job.key().empty();
  if (needs_actor) pending.actor = jobs_.Actor(shard, *pending.kind, job.key());
  return desks_[shard.partition].checking == 0 && (!needs_actor || pending.actor != nullptr);
}

void Intake::CheckFingerprint(Pending& pending, JobId owner) {
  Desk& desk = desks_[PartitionOf(owner)];
  ++desk.checking;
  pending.compared_with = owner;
  const size_t index = &pending - desk.pending.data();
  jobs_.WithJob(owner, [this, &desk, index, fingerprint = pending.fingerprint,
                        owner](const absl::StatusOr<LiveJob*>& job) {
    --desk.checking;
    // The partition may have been dropped in the meantime, and its submissions with it.
    if (job.ok() && index < desk.pending.size() && desk.pending[index].compared_with == owner) {
      desk.pending[index].same = CheckSame(**job, desk.pending[index].arrival);
    }
    if (absl::IsNotFound(job.status())) {
      jobs_.shard(PartitionOf(owner))->fingerprints.erase(fingerprint);
    } else if (!job.ok() && job.status() != Context::NotOwned()) {
      context_.store.Fail(job.status());
    }
  });
}

void Intake::Take(Shard& shard, Pending& pending) {
  Desk& desk = desks_[shard.partition];
  Arrival& arrival = pending.arrival;
  if (AnswerIfResent(desk, pending)) return;
  const bool from_outbox = arrival.token.from_outbox;
  if (!arrival.spec.idempotency_key().empty()) {
    const auto first = shard.fingerprints.find(pending.fingerprint);
    if (first != shard.fingerprints.end()) {
      if (!from_outbox) return AnswerDuplicate(first->second.job, pending);
      if (CompareFollowUp(shard, first->second.job, pending)) {
        return context_.Tell(std::move(pending.asker), {});
      }
    }
  }
  if (const absl::Status room = CheckRoom(pending); !room.ok()) {
    if (!from_outbox) return context_.Refuse(std::move(pending.asker), room);
    if (arrival.failure.empty()) arrival.failure = std::string(room.message());
  }
  const bool fingerprinted = !arrival.spec.idempotency_key().empty();
  const LiveJob& job = lifecycle_.Accept(shard, *pending.kind, pending.actor, arrival);
  if (fingerprinted) shard.fingerprints[pending.fingerprint] = {job.id()};
  KeepReceipt(desk, arrival.token, job.id());
  internal::Reply reply = audience_.ReplyFor(pending.asker, job);
  audience_.Report(job, std::move(pending.asker), std::move(reply), arrival.wait);
}

bool Intake::AnswerIfResent(Desk& desk, Pending& pending) {
  const Token& token = pending.arrival.token;
  if (token.from_outbox) {
    if (token.sequence > desk.marks[token.sender]) return false;
    context_.Tell(std::move(pending.asker), {});
    return true;
  }
  const auto sender = desk.senders.find(token.sender);
  if (sender == desk.senders.end()) return false;
  const internal::ReceiptWindow& receipts = sender->second.receipts;
  if (const std::optional<JobId> first = Recall(receipts, token.sequence)) {
    jobs_.WithJob(*first, [this, asker = std::move(pending.asker),
                           wait = pending.arrival.wait](absl::StatusOr<LiveJob*> job) mutable {
      if (!job.ok()) return context_.Refuse(std::move(asker), job.status());
      if (audience_.DeferReport(**job, asker, /*details=*/false)) return;
      audience_.Report(**job, std::move(asker), Audience::ReplyAbout(**job), wait);
    });
    return true;
  }
  if (token.sequence >= receipts.answered_below()) return false;
  context_.Refuse(std::move(pending.asker),
                  absl::AbortedError("the sender has said that this job was answered"));
  return true;
}

void Intake::AnswerDuplicate(JobId first, Pending& pending) {
  jobs_.WithJob(first, [this, again = std::move(pending.arrival),
                        asker = std::move(pending.asker)](absl::StatusOr<LiveJob*> job) mutable {
    const absl::Status same = job.ok() ? CheckSame(**job, again) : job.status();
    if (!same.ok()) return context_.Refuse(std::move(asker), same);
    if (audience_.DeferReport(**job, asker, /*details=*/false, /*duplicate=*/true)) return;
    internal::Reply reply = Audience::ReplyAbout(**job);
    reply.mutable_report()->set_duplicate(true);
    audience_.Report(**job, std::move(asker), std::move(reply), again.wait);
  });
}

bool Intake::CompareFollowUp(Shard& shard, JobId first, Pending& pending) {
  Arrival& arrival = pending.arrival;
  const LiveJob* job = shard.FindJob(first);
  const absl::Status same = job != nullptr ? CheckSame(*job, arrival) : pending.same;
  if (same.ok()) return true;
  arrival.failure =
      absl::StrCat("the follow-up with the idempotency key ",
                   Quoted(arrival.spec.idempotency_key()), " did not run: ", same.message());
  // The key stays with the first job.
  v1::JobSpec spec = arrival.spec.Decoded();
  spec.clear_idempotency_key();
  arrival.spec = Spec(spec);
  return false;
}

absl::Status Intake::CheckRoom(const Pending& pending) const {
  if (pending.kind == nullptr) return KindRegistry::NoRoomFor(pending.arrival.spec.kind());
  absl::Status status = lifecycle_.CheckKind(*pending.kind);
  if (!status.ok() || pending.arrival.token.from_outbox) return status;
  const Limits& limits = context_.settings.limits;
  if (static_cast<size_t>(pending.kind->backlog) >= limits.max_backlog) {
    return Full("the backlog of ", pending.kind->name, " is at its limit of ", limits.max_backlog,
                " jobs; the server's --max-backlog raises it");
  }
  if (pending.actor != nullptr && pending.actor->backlog >= limits.max_key_backlog) {
    return Full("the backlog of the key ", Quoted(pending.actor->name->second),
                " is at its limit of ", limits.max_key_backlog,
                " jobs; the server's --max-key-backlog raises it");
  }
  return absl::OkStatus();
}

void Intake::KeepReceipt(Desk& desk, const Token& token, JobId job) {
  context_.committer.Open().KeepReceipt(token, job);
  if (token.from_outbox) {
    desk.marks[token.sender] = token.sequence;
    return;
  }
  Sender& sender = desk.senders[token.sender];
  Remember(sender.receipts, token, job);
  sender.used_ns = context_.loop.NowNs();
}

void Intake::ExpireSenders() {
  const int64_t cutoff_ns = context_.loop.NowNs() - absl::ToInt64Nanoseconds(kKeepReceipts);
  for (Desk& desk : desks_) {
    absl::erase_if(desk.senders, [&](const auto& each) { return each.second.used_ns < cutoff_ns; });
  }
}

void Intake::Adopt(PartitionImage& image) {
  Desk& desk = desks_[image.partition];
  desk.marks = std::move(image.marks);
  for (auto& [sender, receipts] : image.senders) {
    desk.senders[sender] = {std::move(receipts), context_.loop.NowNs()};
  }
}

void Intake::Drop(Partition partition) {
  Desk& desk = desks_[partition];
  for (Pending& pending : std::exchange(desk.pending, {})) {
    context_.Refuse(std::move(pending.asker), Context::NotOwned());
  }
  std::erase(waiting_, partition);
  desk.senders.clear();
  desk.marks.clear();
}

}  // namespace gyre
