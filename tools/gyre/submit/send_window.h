// Decides what a submitter sends next, and remembers what it would have to send again on a new
// stream. It does no I/O and is handed the time. It belongs to one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/v1/jobs.pb.h"
#include "tools/gyre/submit/job_feed.h"

namespace gyre {

class SendWindow {
 public:
  static constexpr int kBatchJobs = 1'000;
  // A larger job travels alone.
  static constexpr size_t kBatchBytes = size_t{1} << 20;
  static constexpr uint64_t kUnansweredJobs = 16'384;
  static constexpr size_t kUnansweredBytes = size_t{32} << 20;
  // After this the server may have forgotten that it accepted the job.
  static constexpr absl::Duration kResendLimit = absl::Minutes(5);

  // `feed` must outlive it. With `wait`, a job is done when it finishes, not when it is accepted.
  SendWindow(JobFeed& feed, bool wait, uint64_t sender_id)
      : feed_(feed), wait_(wait), sender_id_(sender_id) {}

  // Call it before each stream, the first too. A stream knows nothing of the jobs that are not
  // done.
  void Rewind();

  // Fills in the stream's next request. False if there is nothing to send until more reports come.
  // DEADLINE_EXCEEDED if that would mean sending a job again after kResendLimit.
  absl::StatusOr<bool> Next(absl::Time now, v1::SubmitStreamRequest& request);

  // Once it is done: fills in a request that lets the server forget the jobs. False if they are too
  // few to be worth that.
  bool Last(v1::SubmitStreamRequest& request) const;

  // Takes any report but UNAVAILABLE, which calls for a new stream. True if it was news.
  bool OnReport(v1::Report& report);
  // The same for a row of a table, whose job lacks what the submitter said of it.
  bool OnRow(v1::Report& report);

  bool done() const { return done_below_ == feed_.size(); }
  // Every job below this has been accepted or refused.
  uint64_t answered_below() const { return answered_below_; }
  // No job from this one on has been sent.
  uint64_t sent_below() const { return done_below_ + entries_.size(); }

 private:
  enum class Stage : uint8_t { kUnanswered, kWaiting, kDone };

  struct Entry {
    Stage stage = Stage::kUnanswered;
    bool duplicate = false;
    uint32_t bytes = 0;
    absl::Time first_sent;
    // While it is waited for.
    std::string id;
  };

  Entry& At(uint64_t sequence) { return entries_[sequence - done_below_]; }
  bool IsOpen(uint64_t sequence) const {
    return sequence >= done_below_ && sequence < sent_below();
  }
  void Begin(v1::SubmitStreamRequest& request) const;
  bool HasRoomForNewJob() const;
  void AddResumedWaits(v1::SubmitStreamRequest& request);
  absl::Status AddJobs(absl::Time now, v1::SubmitStreamRequest& request);
  void RememberRefusal(const v1::Report& report);
  bool RefuseBehindRefusal(uint64_t sequence, const v1::JobSpec& job);

  JobFeed& feed_;
  const bool wait_;
  const uint64_t sender_id_;

  // From the first job that is not done to the last that was sent.
  std::deque<Entry> entries_;
  uint64_t done_below_ = 0;
  uint64_t answered_below_ = 0;
  size_t unanswered_bytes_ = 0;

  // This stream's number, and how far the earlier ones got.
  uint32_t stream_ = 0;
  uint64_t sent_earlier_below_ = 0;
  // How far it has got in resuming waits, and then in sending jobs.
  uint64_t next_to_resume_ = 0;
  uint64_t next_to_send_ = 0;

  v1::JobSpec scratch_;

  // By kind and key, the first job that a full backlog refused. The server refuses that actor's
  // later jobs only on the same stream, and they must not slip past it on the next.
  absl::flat_hash_map<std::pair<std::string, std::string>, v1::Report> refusals_;
};

}  // namespace gyre
