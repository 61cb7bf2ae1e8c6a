// The jobs that a command submits, and what it does with the news of them. The command owns it, and
// the submitter calls it on the command's thread.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

class JobFeed {
 public:
  virtual ~JobFeed() = default;

  // The jobs have the sequences from 0 to size() - 1.
  virtual uint64_t size() const = 0;

  // Whether the next job may be sent. It must be true when every earlier job is done.
  virtual bool HasRoomFor(uint64_t /*sequence*/) const { return true; }

  // Writes a job into the empty `job`. It is asked for again for a resend, or to complete a report.
  virtual void Fill(uint64_t sequence, v1::JobSpec& job) = 0;

  // A job that is waited for has been accepted, and has not finished.
  virtual void OnWaiting(const v1::Job& /*job*/) {}

  // The last word on a job, once for each and in any order: its refusal, its acceptance or, if it
  // is waited for, its outcome.
  virtual void OnDone(const v1::Report& report) = 0;

  // Called after each batch of reports, and a few times a second. An error stops the submitter.
  virtual absl::Status Flush() { return absl::OkStatus(); }
};

}  // namespace gyre
