#include "services/routing/submissions.h"

#include <algorithm>
#include <utility>

#include "services/protocol/placement.h"
#include "services/protocol/reports.h"

namespace gyre {
namespace {

using JobStage = Entry::Job::Stage;
// An entry that waits is added to until it has this much.
constexpr size_t kMaxJobsPerEntry = 1024;
constexpr size_t kMaxBytesPerEntry = size_t{4} << 20;

constexpr size_t kMaxRefusedActors = 65'536;

bool CanJoin(const Entry& entry, const Submission& more) {
  if (entry.stage > Entry::Stage::kUnsent || entry.resent) return false;
  const Submission& held = entry.submission();
  return held.jobs.size() < kMaxJobsPerEntry && entry.submitting_bytes < kMaxBytesPerEntry &&
         held.token.sender == more.token.sender && held.token.stream == more.token.stream &&
         held.form == more.form && held.defer_large == more.defer_large;
}

void PlaceJobs(Submission& submission, size_t kernels, absl::FunctionRef<Partition()> pick) {
  size_t unplaced = 0;
  for (SubmittedJob& job : submission.jobs) {
    job.partition = PartitionFor(job, submission.token);
    if (!job.partition.has_value()) ++unplaced;
  }
  const size_t run = std::min<size_t>((unplaced + kernels - 1) / kernels, kMaxJobsPerRun);
  Partition picked = 0;
  unplaced = 0;
  for (SubmittedJob& job : submission.jobs) {
    if (job.partition.has_value()) continue;
    if (unplaced++ % run == 0) picked = pick();
    job.partition = picked;
  }
}

Entry& Begin(Entry& entry, const Submission& like, size_t expected_jobs) {
  entry.body = std::make_shared<RequestBody>(Submission{like.token, like.form, like.defer_large});
  entry.defer_large = like.defer_large;
  entry.jobs.reserve(std::min(expected_jobs, kMaxJobsPerEntry));
  entry.submission().jobs.reserve(entry.jobs.capacity());
  return entry;
}

void Add(Entry& entry, const Submission& from, SubmittedJob job) {
  entry.jobs.push_back({.tag = job.tag, .wait = job.wait});
  ++entry.unanswered;
  entry.submitting_bytes += WeightOf(job);
  entry.weight += WeightOf(job);
  Submission& held = entry.submission();
  held.token.answered_below = from.token.answered_below;
  held.bulk |= from.bulk;
  held.jobs.push_back(std::move(job));
}

}  // namespace

void Submissions::Divide(Session& session, Submission& submission, const Owners& owners,
                         absl::FunctionRef<Partition()> pick, NewEntry new_entry) {
  PlaceJobs(submission, std::max<size_t>(owners.count(), 1), pick);
  // The sequences of the others count within a partition.
  const bool by_owner = submission.token.sender != 0 && !submission.token.from_outbox;
  const auto group_of = [&](const SubmittedJob& job) {
    return by_owner ? owners.FirstBeside(*job.partition) : *job.partition;
  };
  std::array<uint32_t, kPartitionCount> left{};
  for (const SubmittedJob& job : submission.jobs) ++left[group_of(job)];

  // Each is the newest entry of its group, so it can go behind any other.
  std::array<Entry*, kPartitionCount> begun{};
  for (SubmittedJob& job : submission.jobs) {
    const Partition partition = *job.partition;
    const Partition group = group_of(job);
    Entry*& last = session.last_submissions[partition];
    if (last == nullptr || !CanJoin(*last, submission)) {
      Entry*& entry = begun[group];
      if (entry == nullptr || !CanJoin(*entry, submission)) {
        entry = &Begin(new_entry(partition), submission, left[group]);
      }
      entry->partitions.push_back(partition);
      if (last != nullptr) {
        last->followers.push_back({partition, entry->number});
        ++entry->behind;
        entry->stage = Entry::Stage::kBehind;
      }
      last = entry;
    }
    --left[group];
    Add(*last, submission, std::move(job));
  }
}

std::vector<Entry*> Submissions::Split(Entry& whole, NewEntry new_entry) {
  std::vector<Entry*> parts;
  std::array<Entry*, kPartitionCount> part_of{};
  const Submission& submission = whole.submission();
  for (const SubmittedJob& job : submission.jobs) {
    Entry*& part = part_of[*job.partition];
    if (part == nullptr) {
      part = parts.emplace_back(&Begin(new_entry(*job.partition), submission, 1));
      part->partitions = {part->partition};
      part->resent = whole.resent;
      part->has_stray_copy = whole.has_stray_copy;
      Entry*& last = whole.session->last_submissions[part->partition];
      if (last == &whole) last = part;
    }
    Add(*part, submission, job);
    whole.submitting_bytes -= WeightOf(job);
  }
  // That of jobs which were answered earlier.
  parts.front()->submitting_bytes += whole.submitting_bytes;
  for (const Entry::Follower& follower : std::exchange(whole.followers, {})) {
    Entry* part = part_of[follower.partition];
    (part != nullptr ? *part : whole).followers.push_back(follower);
  }
  return parts;
}

void Submissions::Prepare(Entry& entry) {
  if (!entry.session->refused_actors.empty()) RefuseThoseBehindRefused(entry);
  Submission& submission = entry.submission();
  if (submission.token.sender != 0) return;
  Sequences& sequences = sequences_[entry.partition];
  entry.numbered = true;
  entry.first_sequence = sequences.next;
  sequences.unanswered.insert(entry.first_sequence);
  for (SubmittedJob& job : submission.jobs) job.sequence = sequences.next++;
  submission.token = {.sender = sender_, .answered_below = *sequences.unanswered.begin()};
}

void Submissions::Release(Entry& entry) {
  if (std::exchange(entry.numbered, false)) {
    sequences_[entry.partition].unanswered.erase(entry.first_sequence);
  }
  auto& lasts = entry.session->last_submissions;
  for (const Partition partition : entry.partitions) {
    const auto last = lasts.find(partition);
    if (last != lasts.end() && last->second == &entry) lasts.erase(last);
  }
  entry.body = nullptr;
}

void Submissions::RefuseThoseBehindRefused(Entry& entry) {
  const absl::flat_hash_set<uint64_t>& refused = entry.session->refused_actors;
  // A full set stands for every actor, but not for jobs that an owner may have accepted already.
  const bool all = refused.size() >= kMaxRefusedActors && !entry.resent;
  for (uint32_t index = 0; index < entry.jobs.size(); ++index) {
    const Spec& spec = entry.submission().jobs[index].spec;
    if (spec.key().empty()) continue;
    if (!all && !refused.contains(HashActor(spec.kind(), spec.key()))) continue;
    const absl::Status reason = absl::ResourceExhaustedError(
        "a backlog was full for an earlier job of this stream, which this one must not overtake; "
        "send both again on a new one");
    TakeReply(entry, index, {.reply = {ErrorReply(0, reason)}});
  }
  if (entry.unanswered != 0 && entry.unanswered != entry.jobs.size()) KeepUnanswered(entry);
}

void Submissions::KeepUnanswered(Entry& entry) {
  const Submission& sent = entry.submission();
  Submission rest{sent.token, sent.form, sent.defer_large, sent.bulk};
  for (size_t index = 0; index < entry.jobs.size(); ++index) {
    if (entry.jobs[index].stage == JobStage::kUnanswered) rest.jobs.push_back(sent.jobs[index]);
  }
  std::erase_if(entry.jobs,
                [](const Entry::Job& job) { return job.stage != JobStage::kUnanswered; });
  entry.awaited = 0;
  entry.body = std::make_shared<RequestBody>(std::move(rest));
}

bool Submissions::Count(Entry& entry, Entry::Job& job, bool last, Deliveries::Delivery& delivery) {
  if (job.stage == JobStage::kDone) return false;
  if (job.stage == JobStage::kAwaited) {
    --entry.awaited;
  } else if (--entry.unanswered == 0) {
    delivery.freed_bytes = std::exchange(entry.submitting_bytes, 0);
  }
  job.stage = last ? JobStage::kDone : JobStage::kAwaited;
  ++(last ? delivery.finished : entry.awaited);
  return true;
}

void Submissions::TakeNews(Entry& entry, Reply& reply) {
  Deliveries::Delivery& delivery = deliveries_.Add(entry.session);
  std::erase_if(reply.news, [&](const JobNews& news) { return news.tag >= entry.jobs.size(); });
  for (JobNews& news : reply.news) {
    Entry::Job& job = entry.jobs[news.tag];
    Count(entry, job, !job.wait || IsFinished(news.status), delivery);
    job.id = news.id;
    news.tag = job.tag;
  }
  delivery.silent = reply.news.empty();
  delivery.answer.reply.news = std::move(reply.news);
}

void Submissions::TakeReply(Entry& entry, uint32_t index, Answer answer) {
  if (index >= entry.jobs.size()) return;
  Entry::Job& job = entry.jobs[index];
  const v1::Report& report = answer.head().report();
  absl::flat_hash_set<uint64_t>& refused = entry.session->refused_actors;
  if (job.stage == JobStage::kUnanswered && absl::IsResourceExhausted(StatusOf(report))) {
    const Spec& spec = entry.submission().jobs[index].spec;
    if (!spec.key().empty() && refused.size() < kMaxRefusedActors) {
      refused.insert(HashActor(spec.kind(), spec.key()));
    }
  }
  answer.tag = job.tag;
  answer.last = !answer.head().more();
  job.id = ParseJobId(report.job().id()).value_or(0);
  Deliveries::Delivery& delivery = deliveries_.Add(entry.session);
  delivery.silent = !Count(entry, job, answer.last, delivery);
  delivery.answer = std::move(answer);
}

}  // namespace gyre
