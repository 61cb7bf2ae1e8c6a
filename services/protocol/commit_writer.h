// Encodes the changes of one commit, as a Commit of store.proto.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "gyre/internal/store.pb.h"
#include "services/protocol/job_run.h"
#include "services/protocol/records.h"
#include "services/protocol/spec.h"

namespace gyre {

// Neighbours become one record: jobs with consecutive ids that are accepted alike, or that change
// alike, and one sender's receipts. Calls of other kinds may come between them.
//
// It keeps nothing that it is given by reference. Not thread-safe.
class CommitWriter {
 public:
  // A new job, whose progress has only this status and sort key. Ids must ascend.
  void Accept(JobId id, int64_t created_us, const SpecView& spec,
              std::span<const std::string> callers, v1::JobStatus status, uint64_t sort_key);
  void Change(JobId id, const internal::Progress& progress);
  // See Remember.
  void KeepReceipt(const Token& token, JobId job);
  void SetState(std::string_view kind, std::string_view key, uint64_t version,
                std::string_view state);
  // An encoded OutboxMessage.
  void AddOutboxMessage(std::string_view message);
  void ChangeHistory(JobId job, internal::HistoryRow::Change change, std::string_view key,
                     std::string_view value);
  // For a job that has succeeded.
  void Erase(JobId job);
  void SetSchedule(const v1::Schedule& schedule);
  void SetFlowRow(const internal::FlowRow& row);
  void TakeFromInbox(std::span<const uint64_t> rows);

  // Roughly the size that the commit so far would have with a record for each job. A job in a run
  // may take one byte of the commit, but no less memory than any other.
  size_t bytes() const {
    return encoded_.size() + payloads_.size() + results_.size() + receipts_.size() + saved_bytes_;
  }
  // Gives the commit, and starts the next.
  std::string Finish(uint64_t last_tick);

 private:
  void AcceptAlone(JobId id, int64_t created_us, const SpecView& spec,
                   std::span<const std::string> callers, v1::JobStatus status, uint64_t sort_key);
  bool ContinuesAccepted(JobId id, int64_t created_us, const SpecView& spec) const;
  bool ContinuesChanged(JobId id, const internal::Progress& progress) const;

  // Each encodes what is open, if anything is.
  void CloseAccepted();
  void CloseChanged();
  void CloseReceiptRun();
  void CloseReceipts();

  std::string encoded_;
  size_t saved_bytes_ = 0;

  // The open run of accepted jobs.
  ProgressRun accepted_{.count = 0};
  int64_t created_us_ = 0;
  std::string shared_spec_;
  std::string payloads_;

  // The open run of changes.
  ProgressRun changed_{.count = 0};
  std::string results_;

  // The open receipts: the runs that have ended, and then the one that starts with this token.
  std::string receipts_;
  Token token_;
  JobId receipt_job_ = 0;
  uint32_t receipt_count_ = 0;
};

}  // namespace gyre
