#include "tools/gyre/submit/send_window.h"

#include <algorithm>

namespace gyre {
namespace {

constexpr size_t kBatchWaits = 10'000;
// The server then asks every partition.
constexpr uint64_t kJobsWorthForgetting = 2'000;

bool IsFinished(const v1::Job& job) {
  return job.has_finished() || job.status() == v1::JOB_STATUS_SUCCEEDED ||
         job.status() == v1::JOB_STATUS_FAILED;
}

}  // namespace

void SendWindow::Rewind() {
  ++stream_;
  next_to_resume_ = done_below_;
  sent_earlier_below_ = sent_below();
  next_to_send_ = answered_below_;
}

void SendWindow::Begin(v1::SubmitStreamRequest& request) const {
  request.Clear();
  request.set_wait(wait_);
  v1::Sender& sender = *request.mutable_sender();
  sender.set_id(sender_id_);
  sender.set_stream(stream_);
  sender.set_sent_below(sent_earlier_below_);
  sender.set_first_sequence(answered_below_);
  sender.set_answered_below(answered_below_);
}

bool SendWindow::Last(v1::SubmitStreamRequest& request) const {
  Begin(request);
  return answered_below_ >= kJobsWorthForgetting;
}

absl::StatusOr<bool> SendWindow::Next(absl::Time now, v1::SubmitStreamRequest& request) {
  Begin(request);
  AddResumedWaits(request);
  if (!request.resume_waits().empty()) return true;
  if (absl::Status status = AddJobs(now, request); !status.ok()) return status;
  return !request.jobs().empty();
}

void SendWindow::AddResumedWaits(v1::SubmitStreamRequest& request) {
  next_to_resume_ = std::max(next_to_resume_, done_below_);
  for (; next_to_resume_ < sent_earlier_below_ && request.resume_waits().size() < kBatchWaits;
       ++next_to_resume_) {
    const Entry& entry = At(next_to_resume_);
    if (entry.stage == Stage::kWaiting)
      (*request.mutable_resume_waits())[next_to_resume_] = entry.id;
  }
}

bool SendWindow::HasRoomForNewJob() const {
  const uint64_t sequence = sent_below();
  return sequence < feed_.size() && sequence - answered_below_ < kUnansweredJobs &&
         unanswered_bytes_ < kUnansweredBytes && feed_.HasRoomFor(sequence);
}

absl::Status SendWindow::AddJobs(absl::Time now, v1::SubmitStreamRequest& request) {
  size_t batch_bytes = 0;
  for (; request.jobs_size() < kBatchJobs; ++next_to_send_) {
    next_to_send_ = std::max(next_to_send_, answered_below_);
    const uint64_t sequence = next_to_send_;
    const bool first_in_batch = request.jobs().empty();
    const bool is_new = sequence == sent_below();
    if (is_new && !HasRoomForNewJob()) break;
    if (!is_new && At(sequence).stage != Stage::kUnanswered) {
      // A batch has no gaps.
      if (first_in_batch) continue;
      break;
    }
    if (!is_new && now - At(sequence).first_sent >= kResendLimit) {
      return absl::DeadlineExceededError(
          "a job has gone unanswered for 5 minutes, and sending it again could run it twice");
    }

    v1::JobSpec& job = *request.add_jobs();
    feed_.Fill(sequence, job);
    const size_t bytes = job.ByteSizeLong();
    if (!first_in_batch && batch_bytes + bytes > kBatchBytes) {
      request.mutable_jobs()->RemoveLast();
      break;
    }
    if (is_new) {
      entries_.push_back({.bytes = static_cast<uint32_t>(bytes), .first_sent = now});
      unanswered_bytes_ += bytes;
    }
    if (RefuseBehindRefusal(sequence, job)) {
      request.mutable_jobs()->RemoveLast();
      if (first_in_batch) continue;
      break;
    }
    if (first_in_batch) {
      request.mutable_sender()->set_first_sequence(sequence);
      request.mutable_sender()->set_answered_below(answered_below_);
    }
    batch_bytes += bytes;
  }
  return absl::OkStatus();
}

bool SendWindow::OnReport(v1::Report& report) {
  if (!IsOpen(report.sequence())) return false;
  Entry& entry = At(report.sequence());
  const bool last_word = report.code() != 0 || !wait_ || IsFinished(report.job());
  if (entry.stage == Stage::kDone || (entry.stage == Stage::kWaiting && !last_word)) return false;

  if (entry.stage == Stage::kUnanswered) {
    unanswered_bytes_ -= entry.bytes;
    entry.duplicate = report.duplicate();
    RememberRefusal(report);
  }
  if (last_word) {
    entry.stage = Stage::kDone;
    report.set_duplicate(entry.duplicate);
    feed_.OnDone(report);
  } else {
    entry.stage = Stage::kWaiting;
    entry.id = report.job().id();
    feed_.OnWaiting(report.job());
  }

  while (answered_below_ < sent_below() && At(answered_below_).stage != Stage::kUnanswered) {
    ++answered_below_;
  }
  for (; !entries_.empty() && entries_.front().stage == Stage::kDone; ++done_below_) {
    entries_.pop_front();
  }
  return true;
}

bool SendWindow::OnRow(v1::Report& report) {
  if (!IsOpen(report.sequence())) return false;
  scratch_.Clear();
  feed_.Fill(report.sequence(), scratch_);
  v1::Job& job = *report.mutable_job();
  job.set_kind(scratch_.kind());
  job.set_key(scratch_.key());
  job.set_group(scratch_.group());
  job.set_priority(scratch_.priority());
  return OnReport(report);
}

void SendWindow::RememberRefusal(const v1::Report& report) {
  if (report.code() != static_cast<int>(absl::StatusCode::kResourceExhausted)) return;
  v1::JobSpec job;
  feed_.Fill(report.sequence(), job);
  if (job.key().empty()) return;
  v1::Report& first = refusals_.try_emplace({job.kind(), job.key()}, report).first->second;
  if (report.sequence() < first.sequence()) first = report;
}

bool SendWindow::RefuseBehindRefusal(uint64_t sequence, const v1::JobSpec& job) {
  if (refusals_.empty()) return false;
  const auto found = refusals_.find({job.kind(), job.key()});
  if (found == refusals_.end() || found->second.sequence() > sequence) return false;
  v1::Report report = found->second;
  report.set_sequence(sequence);
  return OnReport(report);
}

}  // namespace gyre
