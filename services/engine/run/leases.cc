#include "services/engine/run/leases.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "kernel/clock.h"
#include "services/blame/blame.h"
#include "services/common/prefetch.h"
#include "services/common/rare_path.h"
#include "services/engine/lifecycle/job_notes.h"

namespace gyre {
namespace {

constexpr absl::Duration kLastChance = absl::Milliseconds(100);
// One for each of the worker's streams that is not yet known to have ended.
constexpr size_t kMaxHolders = 16;

absl::Status Ended() { return absl::AbortedError(kLeaseEnded); }

bool IsLeased(const LiveJob& job) {
  return job.progress().status() == v1::JOB_STATUS_RUNNING && !job.progress().has_start();
}

// For a batch of steps or outcomes. Each pass follows the pointers that the last has fetched.
void PrefetchJobs(OwnedPartition& owned, const Histories& histories, const auto& batch) {
  for (const auto& each : batch) PrefetchKey(owned.jobs, each.lease.first);
  for (const auto& each : batch) Prefetch(owned.FindJob(each.lease.first));
  for (const auto& each : batch) {
    const LiveJob* job = owned.FindJob(each.lease.first);
    if (job == nullptr) continue;
    Prefetch(job->run.get());
    Prefetch(job->actor);
    if (!job->progress().has_workflow()) continue;
    Prefetch(&job->progress().workflow());
    histories.Prefetch(job->id());
  }
}

}  // namespace

// That of a range stays young: the range is broken up before anything else happens to it.
class Leases::LeaseRun final : public Run, public internal::Link {
 public:
  LeaseRun(Leases& leases, LiveJob& job, int64_t began_ns)
      : Run(job.progress().sort_key()), leases_(leases), job_(job), began_ns_(began_ns) {}

  // With a holder left, the partition is going.
  ~LeaseRun() override {
    if (watch_ == nullptr) return;
    for (const Asker& holder : watch_->holders) {
      leases_.context_.Refuse(holder, Context::NotOwned());
    }
  }

  LiveJob& job() const { return job_; }
  int64_t began_ns() const { return began_ns_; }

  // Starts its timers, with some of its grace spent.
  void StartWatch(absl::Duration spent = absl::ZeroDuration()) {
    Unlink();
    leases_.runs_.PushBack(*this);
    watch_ = std::make_unique<Watch>(leases_.context_.loop);
    StartTimeout();
    StartGrace(spent);
  }

  void StartTimeout() {
    watch_->timeout.Start(Left(), [this] {
      if (extended() && Left() > absl::ZeroDuration()) return StartTimeout();
      // If the worker has died, the job loses no attempt, and must not pass for harmless.
      if (!IsAway() && !concluding_) leases_.lifecycle_.TimeOut(job_);
    });
  }

  // Holds come by different ways, so nothing says which of a worker's streams is the live one. All
  // of them stand, each until its own stream ends.
  void Hold(Asker asker, bool resumed) {
    if (watch_ == nullptr) StartWatch();
    std::vector<Asker>& holders = watch_->holders;
    if (holders.size() == kMaxHolders) {
      leases_.context_.Refuse(holders.front(),
                              absl::UnavailableError("too many streams hold the lease"));
      holders.erase(holders.begin());
    }
    holders.push_back(std::move(asker));
    if (holders.size() > 1) Reached<"two streams hold one lease">();
    ++watch_->holds;
    if (resumed) ++watch_->streams;
    if (!watch_->timeout.active()) StartTimeout();
    watch_->grace.Stop();
  }

  template <typename Predicate>
  void LetGoIf(Predicate gone) {
    if (watch_ == nullptr || std::erase_if(watch_->holders, gone) == 0) return;
    if (watch_->holders.empty()) StartGrace();
  }

  // These may come in any order too, so what counts is the most that any of them says for the job.
  void AddLoss(const internal::Loss& loss) {
    if (watch_ == nullptr) StartWatch();
    Evidence& evidence = watch_->evidence;
    evidence.bystander = evidence.bystander || loss.waiting();
    evidence.running = std::max(evidence.running, loss.running());
    evidence.suspects = std::max(evidence.suspects, loss.suspects());
    ++watch_->losses;
  }

  // Its outcome is here, and waits for a read. That may take longer than its grace or its timeout.
  void AwaitRead() { concluding_ = true; }

  bool IsAway() const override {
    return watch_ != nullptr && watch_->losses > 0 && watch_->holders.empty();
  }

  absl::Duration Age() const override {
    // Ticks jump with a test clock. The price is that a new owner gives the lease its time afresh.
    if (leases_.context_.stats.clock_offset_us.Get() != 0) {
      return absl::Nanoseconds(leases_.context_.NowNs() - began_ns_);
    }
    const uint64_t now_us = leases_.context_.CurrentTick();
    return absl::Microseconds(now_us - std::min(now_us, number()));
  }

  void RecordRunTime(size_t jobs) const {
    const int64_t age_ns = absl::ToInt64Nanoseconds(Age());
    for (; jobs > 0; --jobs) job_.kind->stats->run.Record(age_ns);
  }

  void OnEnd(const absl::Status& reason) override {
    RecordRunTime(1);
    if (!reason.ok() && !ran_out_) leases_.revocations_.Add(job_, number(), TimeToStop());
    if (watch_ == nullptr || watch_->holders.empty()) return;
    // After the change that ends it has been appended, which the replies must wait for.
    leases_.context_.loop.NextTick(
        [&context = leases_.context_, holders = std::exchange(watch_->holders, {}), reason] {
          for (const Asker& holder : holders) context.Tell(holder, ErrorReply(0, reason));
        });
  }

 private:
  struct Watch {
    explicit Watch(Loop& loop) : timeout(loop), grace(loop) {}

    std::vector<Asker> holders;
    uint64_t holds = 0;
    Timer timeout;
    Timer grace;
    // The streams that are known to have had the lease, and how many have said how they ended.
    uint32_t streams = 1;
    uint32_t losses = 0;
    Evidence evidence;
  };

  absl::Duration Left() const {
    return TimeLeft(job_.timeout(), Age(), leases_.context_.loop.NowNs());
  }

  // A worker that is away has only as long as it has to come back.
  absl::Duration TimeToStop() const {
    const Settings& settings = leases_.context_.settings;
    return IsAway() ? std::min(settings.stop_grace, settings.lease_grace) : settings.stop_grace;
  }

  void StartGrace(absl::Duration spent = absl::ZeroDuration()) {
    WhenDurableUnlessHeld([left = leases_.context_.settings.lease_grace - spent](LeaseRun& run) {
      run.watch_->grace.Start(left, [&run] { run.GiveUp(); });
    });
  }

  // While the disk is stuck no worker hears of its lease, and no hold or outcome gets through.
  void WhenDurableUnlessHeld(std::function<void(LeaseRun&)> then) {
    leases_.context_.committer.WhenDurable([&leases = leases_, job = job_.id(), number = number(),
                                            holds = watch_->holds, then = std::move(then)] {
      LeaseRun* run = leases.Find(job, number, /*scope=*/nullptr);
      if (run != nullptr && run->watch_->holds == holds) then(*run);
    });
  }

  // If it was this kernel that was held up, the worker's word is waiting to be read.
  void GiveUp() {
    WhenDurableUnlessHeld([evidence = Weigh()](LeaseRun& run) {
      run.watch_->grace.Start(kLastChance, [&run, evidence] {
        if (run.concluding_) return;
        Reached<"a lease runs out">();
        run.ran_out_ = true;
        run.leases_.lifecycle_.Lose(run.job_, evidence);
      });
    });
  }

  Evidence Weigh() const {
    Evidence evidence = watch_->evidence;
    evidence.reason = "its worker died or went silent";
    if (watch_->losses >= watch_->streams) {
      evidence.alone = evidence.running == 1;
    } else {
      Reached<"a worker is lost along with what its kernel knew">();
      // A kernel has died too, and with it what was known. Any job of the kind may have been there.
      const int64_t kernels = std::ssize(leases_.context_.router.members());
      evidence.running = evidence.suspects = static_cast<uint32_t>(
          std::clamp<int64_t>(job_.kind->stats->running.Get() * kernels, 2, 1 << 20));
    }
    return evidence;
  }

  Leases& leases_;
  LiveJob& job_;
  const int64_t began_ns_;
  bool ran_out_ = false;
  bool concluding_ = false;
  std::unique_ptr<Watch> watch_;  // Null while it is young.
};

void Leases::Grant(LiveJob& job, std::vector<Leased>& leased) {
  context_.committer.Boundary();
  Lifecycle::MarkStarted(job);
  jobs_.Move(job, v1::JOB_STATUS_RUNNING,
             context_.committer.NextTicks(context_.NowUs(), job.count()));
  auto run = std::make_unique<LeaseRun>(*this, job, context_.NowNs());
  if (NeedsWatchAtOnce(job)) {
    run->StartWatch();
  } else {
    young_.PushBack(*run);
    if (!young_timer_.active()) young_timer_.Start(Youth(), [this] { WatchGrown(); });
  }
  job.run = std::move(run);

  const internal::Blame& blame = job.progress().blame();
  const Leased alike{
      .attempt = job.progress().attempts() + 1,
      .share = ShareOf(job.progress()),
      .isolate_us = blame.isolated() ? Micros(IsolationFor(blame, context_.settings.isolation)) : 0,
      .timeout_us = Micros(job.timeout())};
  for (size_t place = 0; place < job.count(); ++place) {
    Leased& each = leased.emplace_back(alike);
    each.lease = {IdInRun(job.id(), place), job.run->number() + place};
    each.spec = job.range != nullptr ? job.range->specs[place] : job.spec();
    if (job.actor != nullptr) each.state = job.actor->state;
    if (job.progress().has_workflow()) {
      each.history = std::make_shared<v1::HistoryState>(StateOf(job.progress().workflow()));
    }
  }
}

void Leases::Divide(const Run& shared, LiveJob& job) {
  const int64_t began_ns = static_cast<const LeaseRun&>(shared).began_ns();
  auto run = std::make_unique<LeaseRun>(*this, job, began_ns);
  if (absl::Nanoseconds(context_.NowNs() - began_ns) >= Youth()) {
    run->StartWatch(Youth());
  } else {
    // Behind younger ones, so its watch may start late by up to a youth.
    young_.PushBack(*run);
  }
  job.run = std::move(run);
}

void Leases::WatchGrown() {
  while (!young_.empty()) {
    LeaseRun& run = young_.front();
    const absl::Duration age = absl::Nanoseconds(context_.loop.NowNs() - run.began_ns());
    if (age < Youth()) return young_timer_.Start(Youth() - age, [this] { WatchGrown(); });
    if (run.job().range != nullptr) {
      jobs_.BreakUp(run.job());
    } else {
      run.StartWatch(Youth());
    }
  }
}

void Leases::Adopt(OwnedPartition& owned) {
  for (auto& [id, job] : owned.jobs) {
    if (!IsLeased(*job)) continue;
    auto run = std::make_unique<LeaseRun>(*this, *job, context_.NowNs());
    Reached<"a lease is taken over">();
    // When it last made progress is not stored.
    if (IsWorkflowQueue(PriorityOf(*job))) run->Renew(context_.NowNs());
    run->StartWatch();
    job->run = std::move(run);
  }
}

Leases::LeaseRun* Leases::Find(const v1::Lease& lease, const Asker& asker) const {
  return Find({ParseJobId(lease.job()).value_or(0), lease.number()}, asker);
}

Leases::LeaseRun* Leases::Find(LeaseKey lease, const Asker& asker) const {
  LeaseRun* run = Find(lease.first, lease.second, asker.scope());
  // A successor may have granted it, and to deny it would stop an attempt that is in force.
  if (run == nullptr) context_.committer.PassFence();
  return run;
}

Leases::LeaseRun* Leases::Find(JobId id, uint64_t number, const v1::Scope* scope) const {
  const LiveJob* job = jobs_.FindJob(id);
  if (job == nullptr || !job->IsRun(number) || !CoversJob(scope, job->spec())) return nullptr;
  return IsLeased(*job) ? static_cast<LeaseRun*>(job->run.get()) : nullptr;
}

void Leases::Hold(const internal::Request& request, Asker asker) {
  if (!asker.replier->connected()) return;
  LeaseRun* run = Find(request.hold(), asker);
  if (run == nullptr) return context_.Refuse(asker, Ended());
  internal::Reply reply;
  reply.set_more(true);
  reply.set_share(ShareOf(run->job().progress()));
  context_.Tell(asker, std::move(reply));
  run->worker = request.worker();
  run->Hold(std::move(asker), request.resumed());
}

void Leases::Withdraw(const v1::Lease& lease, const Asker& asker) {
  LeaseRun* run = Find(ParseJobId(lease.job()).value_or(0), lease.number(), asker.scope());
  if (run != nullptr) run->LetGoIf([&asker](const Asker& holder) { return holder == asker; });
}

void Leases::DropDisconnected() {
  internal::List<LeaseRun> runs;
  runs.Append(runs_);
  while (!runs.empty()) {
    LeaseRun& run = runs.PopFront();
    runs_.PushBack(run);
    run.LetGoIf([](const Asker& holder) { return !holder.replier->connected(); });
  }
}

void Leases::ReportLoss(const internal::Loss& loss, const Asker& asker) {
  if (LeaseRun* run = Find(loss.lease(), asker)) run->AddLoss(loss);
  context_.Tell(asker, {});
}

void Leases::TakeNotes(const v1::Notes& notes, const Asker& asker) {
  if (const LeaseRun* run = Find(notes.lease(), asker)) {
    context_.committer.Boundary();
    RecordNotes(jobs_, run->job(), run->number(), notes);
  }
  context_.Tell(asker, {});
}

void Leases::TakeFinalNotes(LeaseRun& run, const v1::Outcome& outcome, const std::string& worker) {
  run.worker = worker;
  if (outcome.has_notes()) RecordNotes(jobs_, run.job(), run.number(), outcome.notes());
}

size_t Leases::CompleteRange(OwnedPartition& owned, std::span<const Outcome> outcomes,
                             const v1::Scope* scope) {
  LiveJob* range = owned.FindRange(outcomes.front().lease.first);
  if (range == nullptr || !CoversJob(scope, range->spec())) return 0;
  const size_t count = lifecycle_.CountSuccesses(*range, outcomes);
  if (count == 0) return 0;
  static_cast<const LeaseRun&>(*range->run).RecordRunTime(count);
  lifecycle_.SucceedRange(*range, outcomes.first(count));
  return count;
}

void Leases::CompleteFrom(size_t index, const Request& request, const Asker& asker,
                          internal::Reply reply) {
  OwnedPartition* owned = jobs_.owned(request.partition);
  if (owned == nullptr) return context_.Refuse(asker, Context::NotOwned());
  const Context::Instant instant(context_);
  const auto& [outcomes, worker] = std::get<Completion>(*request.body);
  // The jobs of a range are not found one by one.
  if (index == 0 && !outcomes.empty() && owned->FindJob(outcomes.front().lease.first) != nullptr) {
    PrefetchJobs(*owned, jobs_.histories(), outcomes);
  }
  for (; index < outcomes.size(); ++index) {
    if (const size_t taken =
            CompleteRange(*owned, std::span(outcomes).subspan(index), asker.scope())) {
      index += taken - 1;
      continue;
    }
    const auto& [id, number] = outcomes[index].lease;
    LeaseRun* run = Find(outcomes[index].lease, asker);
    if (run != nullptr && outcomes[index].other != nullptr) {
      TakeFinalNotes(*run, *outcomes[index].other, worker);
    }
    if (run == nullptr) {
      Reached<"an outcome comes after its lease has ended">();
      revocations_.Remove(id, number, asker.scope());
      reply.add_ended(index);
    } else if (outcomes[index].other != nullptr && outcomes[index].other->has_suspension()) {
      run->AwaitRead();
      workflows_.Suspend(run->job(), outcomes[index].other);
    } else if (lifecycle_.CanFinish(run->job())) {
      lifecycle_.Conclude(run->job(), outcomes[index], asker.scope());
    } else {
      break;
    }
  }
  if (index == outcomes.size()) return context_.Tell(asker, std::move(reply));
  Reached<"an outcome waits for a read">();
  // What the later ones need is read at the same time.
  for (const Outcome& later : std::span(outcomes).subspan(index)) {
    if (LeaseRun* run = Find(later.lease, asker)) {
      run->AwaitRead();
      lifecycle_.CanFinish(run->job());
    }
  }
  context_.store.AfterLookups([this, index, request, asker, reply = std::move(reply)]() mutable {
    CompleteFrom(index, request, asker, std::move(reply));
  });
}

void Leases::Record(const Request& request, const Asker& asker) {
  OwnedPartition* owned = jobs_.owned(request.partition);
  if (owned == nullptr) return context_.Refuse(asker, Context::NotOwned());
  const Context::Instant instant(context_);
  const std::vector<NewStep>& steps = std::get<Steps>(*request.body).steps;
  PrefetchJobs(*owned, jobs_.histories(), steps);
  Reply reply;
  for (const NewStep& step : steps) {
    const LeaseRun* run = Find(step.lease, asker);
    reply.steps.push_back(run != nullptr ? workflows_.RecordAtOnce(run->job(), step)
                                         : RecordedStep());
  }
  context_.replies.Add(asker, std::move(reply));
}

void Leases::PassOn(const v1::Lease& lease, Workflows::Ask ask, Asker asker) {
  const LeaseRun* asking = Find(lease, asker);
  if (asking == nullptr) return context_.Refuse(asker, Ended());
  workflows_.HandleForRun(asking->job().id(), asking->number(), std::move(ask), std::move(asker));
}

}  // namespace gyre
