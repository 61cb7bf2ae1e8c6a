#include "services/engine/admission/admission.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/common/prefetch.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"

namespace gyre {
namespace {

// How many jobs ahead of its turn a job's memory is fetched.
constexpr size_t kAhead = 3;

template <typename... Parts>
absl::Status Full(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

bool IsOfSchedule(const Spec& spec) {
  return spec.idempotency_key().starts_with(kScheduleKeyPrefix);
}

Spec WithoutIdempotencyKey(const Spec& spec) {
  v1::JobSpec decoded = spec.Decoded();
  decoded.clear_idempotency_key();
  return Spec(decoded);
}

}  // namespace

absl::Status CheckSame(const LiveJob& first, const SubmittedJob& again, const Asker& asker) {
  const Spec& was = first.spec();
  const Spec& is = again.spec;
  if (!CoversJob(asker.scope(), was)) {
    return absl::AlreadyExistsError("a job outside the token's scope has the idempotency key");
  }
  if (was.kind() != is.kind() || was.key() != is.key() ||
      was.idempotency_key() != is.idempotency_key()) {
    return absl::FailedPreconditionError(
        "this idempotency key has the same 64-bit fingerprint as another; choose a different one");
  }
  if (IsOfSchedule(is)) {
    return IsFinished(first.status) ? absl::AbortedError("the last job has finished")
                                    : absl::OkStatus();
  }
  // One that has restarted no longer has its first payload.
  if (was.payload() == is.payload() || first.progress().workflow().restarted()) {
    return absl::OkStatus();
  }
  return absl::AlreadyExistsError(absl::StrCat(
      "job ", FormatJobId(first.id()), " has the same idempotency key and a different payload"));
}

void Admission::Take(const Submission& submission, std::span<const Candidate> candidates,
                     Asker asker) {
  const Context::Instant instant(context_);
  Token token = submission.token;
  const bool takes_ranges = !token.from_outbox && asker.form != Submission::Form::kReports;
  for (asker.index = 0; asker.index < candidates.size(); ++asker.index) {
    const SubmittedJob& job = submission.jobs[asker.index];
    token.sequence = job.sequence;
    const Candidate& candidate = candidates[asker.index];
    OwnedPartition& owned = *candidate.owned;
    if (AnswerIfResent(owned.number, token, job, asker)) continue;
    const auto rest = std::span(submission.jobs).subspan(asker.index);
    const size_t count = takes_ranges ? CountRange(owned.number, rest, token, candidate.kind) : 0;
    if (count < 2) {
      if (rest.size() > kAhead) PrefetchPlace(rest[kAhead], candidates[asker.index + kAhead]);
      Take(job, token, candidate, asker);
      continue;
    }
    TakeRange(owned, rest.first(count), token, *candidate.kind, asker);
    asker.index += count - 1;
  }
}

void Admission::PrefetchPlace(const SubmittedJob& job, const Candidate& candidate) const {
  // Right unless a job in between is refused, which costs only the miss.
  const JobId id = MakeJobId(context_.committer.last_tick() + 1 + kAhead, candidate.owned->number);
  PrefetchKey(candidate.owned->jobs, id);
  if (job.wait) subscribers_.Prefetch(id);
  if (candidate.fingerprint != 0) PrefetchKey(candidate.owned->fingerprints, candidate.fingerprint);
  Prefetch(candidate.actor);
  PrefetchStart(job.spec.encoded());
}

size_t Admission::CountRange(Partition partition, std::span<const SubmittedJob> jobs,
                             const Token& token, const Kind* kind) const {
  const Spec& first = jobs.front().spec;
  if (kind == nullptr || !Ranges::Suits(*kind, first) || !lifecycle_.CheckKind(*kind).ok())
    return 0;
  const size_t max_backlog = context_.settings.limits.max_backlog;
  const size_t room = max_backlog - std::min<size_t>(kind->backlog, max_backlog);
  const internal::ReceiptWindow& window = receipts_.Of(partition, token.sender);
  size_t count = 0;
  for (; count < std::min<size_t>({jobs.size(), room, kMaxJobsPerRun}); ++count) {
    const SubmittedJob& job = jobs[count];
    if (job.wait || job.extras != nullptr || job.partition != jobs.front().partition ||
        job.sequence < token.sequence || job.sequence - token.sequence != count ||
        !Ranges::Suits(*kind, job.spec) || job.spec.before_payload() != first.before_payload() ||
        job.spec.after_payload() != first.after_payload() ||
        Recall(window, job.sequence).has_value()) {
      break;
    }
  }
  return count;
}

void Admission::TakeRange(OwnedPartition& owned, std::span<const SubmittedJob> jobs,
                          const Token& token, Kind& kind, const Asker& asker) {
  std::vector<Spec> specs;
  specs.reserve(jobs.size());
  for (const SubmittedJob& job : jobs) specs.push_back(job.spec);
  const LiveJob& range = lifecycle_.AcceptRange(owned, kind, std::move(specs));
  receipts_.KeepRange(token, range.id(), range.count());
  subscribers_.ReportRangeAccepted(range, asker);
}

void Admission::Take(const SubmittedJob& job, const Token& token, const Candidate& candidate,
                     const Asker& asker) {
  if (job.extras != nullptr && job.extras->has_parent()) {
    return TakeChild(job, token, candidate, asker);
  }
  if (job.spec.has_debounce() && Merge(job, token, candidate, asker)) return;
  OwnedPartition& owned = *candidate.owned;
  Origin origin{.spec = job.spec};
  std::string failure = job.extras != nullptr ? job.extras->failure() : "";
  const auto owner = job.spec.idempotency_key().empty()
                         ? owned.fingerprints.end()
                         : owned.fingerprints.find(candidate.fingerprint);
  if (owner != owned.fingerprints.end()) {
    const LiveJob* first = owned.FindJob(owner->second.job);
    const absl::Status same =
        first != nullptr ? CheckSame(*first, job, asker) : candidate.comparison->same;
    if (!token.from_outbox) {
      if (!same.ok()) return context_.Refuse(asker, same);
      return AnswerWith(owner->second.job, job, asker, /*duplicate=*/true);
    }
    if (same.ok()) {
      Reached<"an outbox's job repeats an idempotency key">();
      // Or a second copy of a time that was skipped could find the last job finished.
      if (IsOfSchedule(job.spec)) receipts_.Keep(token, MakeJobId(0, owned.number));
      return context_.Tell(asker, {});
    }
    if (!IsOfSchedule(job.spec)) {
      failure = absl::StrCat("the job with the idempotency key ",
                             Quoted(job.spec.idempotency_key()), " did not run: ", same.message());
      // The key stays with the first job.
      origin.spec = WithoutIdempotencyKey(job.spec);
    }
  }
  if (const absl::Status room = CheckRoom(job, candidate, token.from_outbox); !room.ok()) {
    if (!token.from_outbox) {
      Reached<"a job is refused for lack of room">();
      // Or an earlier copy that is still on its way could find room, and belie the refusal.
      receipts_.ShutOutEarlierStreams(owned.number, token);
      return context_.Refuse(asker, room);
    }
    if (failure.empty()) failure = std::string(room.message());
  }
  const LiveJob& accepted = lifecycle_.Accept(owned, *candidate.kind, candidate.actor,
                                              std::move(origin), failure, /*parent=*/nullptr);
  if (!accepted.spec().idempotency_key().empty() || (job.spec.has_debounce() && failure.empty())) {
    owned.fingerprints[candidate.fingerprint] = {accepted.id()};
  }
  receipts_.Keep(token, accepted.id());
  subscribers_.ReportAccepted(accepted, asker, job.wait);
}

bool Admission::Merge(const SubmittedJob& job, const Token& token, const Candidate& candidate,
                      const Asker& asker) {
  OwnedPartition& owned = *candidate.owned;
  const auto owner = owned.fingerprints.find(candidate.fingerprint);
  LiveJob* first = owner != owned.fingerprints.end() ? owned.FindJob(owner->second.job) : nullptr;
  if (first == nullptr || !AwaitsFirstStart(*first) || first->kind != candidate.kind ||
      first->spec().key() != job.spec.key() || first->spec().group() != job.spec.group() ||
      first->spec().debounce().key() != job.spec.debounce().key() ||
      // The submission would be lost with it.
      lifecycle_.IsOverdue(*first)) {
    return false;
  }
  lifecycle_.Merge(*first, job.spec);
  receipts_.Keep(token, first->id());
  subscribers_.Report(*first, asker, Subscribers::ReplyAbout(*first), job.wait);
  return true;
}

void Admission::TakeChild(const SubmittedJob& job, const Token& token, const Candidate& candidate,
                          const Asker& asker) {
  OwnedPartition& owned = *candidate.owned;
  const internal::EntryAddress& parent = job.extras->parent();
  const auto& callers = job.extras->callers();
  // Only a call has a key, which is the one that format 1 would have given it.
  const bool has_key = !job.spec.idempotency_key().empty();
  const auto old =
      has_key ? owned.fingerprints.find(candidate.fingerprint) : owned.fingerprints.end();
  // Unlike a child, a call can be refused: its caller is there to hear of it.
  const absl::Status room = CheckRoom(job, candidate, /*from_outbox=*/callers.empty());
  JobId accepted = MakeJobId(0, owned.number);
  if (old != owned.fingerprints.end()) {
    internal::Notice adoption;
    adoption.set_to(old->second.job);
    *adoption.mutable_entry() = parent;
    adoption.set_adopt(true);
    outbox_.Post(owned.number, std::move(adoption));
  } else if (!room.ok() && !callers.empty()) {
    internal::Notice::News refusal;
    refusal.set_status(v1::ENTRY_STATUS_FAILED);
    refusal.set_refusal(room.raw_code());
    refusal.set_error(std::string(room.message()));
    outbox_.Post(owned.number, parent, std::move(refusal));
  } else {
    Origin origin{.callers = {callers.begin(), callers.end()},
                  .spec = has_key ? WithoutIdempotencyKey(job.spec) : job.spec};
    accepted = lifecycle_
                   .Accept(owned, *candidate.kind, candidate.actor, std::move(origin),
                           std::string(room.message()), &parent)
                   .id();
  }
  receipts_.Keep(token, accepted);
  context_.Tell(asker, {});
}

bool Admission::AnswerIfResent(Partition partition, const Token& token, const SubmittedJob& again,
                               const Asker& asker) {
  if (token.from_outbox) {
    if (!receipts_.IsBelowHighWaterMark(partition, token)) return false;
    Reached<"a message of an outbox comes again">();
    context_.Tell(asker, {});
    return true;
  }
  const internal::ReceiptWindow& window = receipts_.Of(partition, token.sender);
  if (const std::optional<JobId> first = Recall(window, token.sequence)) {
    Reached<"a job that is sent again has a receipt">();
    AnswerWith(*first, again, asker, /*duplicate=*/false);
  } else if (token.sequence < window.answered_below()) {
    Reached<"a job comes after its sender has had the answer">();
    context_.Refuse(asker, absl::AbortedError("the sender has said that this job was answered"));
  } else if (token.stream < window.stream()) {
    Reached<"a job comes on a stream that has been shut out">();
    context_.Refuse(asker, absl::AbortedError("the sender has gone on to a later stream"));
  } else {
    return false;
  }
  return true;
}

void Admission::AnswerWith(JobId first, const SubmittedJob& again, const Asker& asker,
                           bool duplicate) {
  jobs_.loader().WithJob(first, [=, this](const absl::StatusOr<LiveJob*>& job) {
    if (absl::IsNotFound(job.status())) {
      Reached<"a job that is sent again has been deleted">();
      return subscribers_.ReportDeleted(first, again, asker, duplicate);
    }
    if (!job.ok()) return context_.Refuse(asker, job.status());
    if (subscribers_.DeferReport(**job, asker, /*details=*/false, duplicate)) return;
    internal::Reply reply = Subscribers::ReplyAbout(**job);
    reply.mutable_report()->set_duplicate(duplicate);
    subscribers_.Report(**job, asker, std::move(reply), again.wait);
  });
}

absl::Status Admission::CheckRoom(const SubmittedJob& job, const Candidate& candidate,
                                  bool from_outbox) const {
  const Kind* kind = candidate.kind;
  if (kind == nullptr) return KindRegistry::NoRoomFor(job.spec.kind());
  absl::Status status = lifecycle_.CheckKind(*kind);
  if (!status.ok() || from_outbox) return status;
  const Limits& limits = context_.settings.limits;
  if (static_cast<size_t>(kind->backlog) >= limits.max_backlog) {
    return Full("the backlog of ", kind->name, " is at its limit of ", limits.max_backlog,
                " jobs; the server's --max-backlog raises it");
  }
  if (candidate.actor != nullptr && candidate.actor->backlog >= limits.max_key_backlog) {
    return Full("the backlog of the key ", Quoted(candidate.actor->name->second),
                " is at its limit of ", limits.max_key_backlog,
                " jobs; the server's --max-key-backlog raises it");
  }
  return absl::OkStatus();
}

}  // namespace gyre
