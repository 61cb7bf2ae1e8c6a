#include "services/engine/lifecycle/job_notes.h"

#include <algorithm>
#include <string>
#include <utility>

#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/notes.h"

namespace gyre {
namespace {

using internal::LogSummary;

constexpr int kMaxErrors = 10;
// A log is erased in steps of about this share of its limits, so its summary stays small.
constexpr size_t kMarksPerLog = 8;

// Whether what came after `mark` is at least 1/`share` of what a log keeps.
bool IsFarBehind(const LogSummary::Mark& mark, const LogSummary::Mark& end, size_t share) {
  return end.lines() - mark.lines() >= kMaxLogLines / share ||
         end.bytes() - mark.bytes() >= kMaxLogBytes / share;
}

void TrimLog(WorkingSet& jobs, const LiveJob& job, LogSummary& log) {
  auto& marks = *log.mutable_marks();
  const auto kept = std::ranges::find_if_not(
      marks, [&log](const LogSummary::Mark& mark) { return IsFarBehind(mark, log.end(), 1); });
  if (kept != marks.begin()) {
    jobs.histories().Erase(job, LogKey(0), LogKey(std::prev(kept)->lines() + 1));
    marks.erase(marks.begin(), kept);
  }
  if (IsFarBehind(marks.empty() ? LogSummary::Mark() : *marks.rbegin(), log.end(), kMarksPerLog)) {
    *marks.Add() = log.end();
  }
}

void AppendLines(WorkingSet& jobs, LiveJob& job, uint64_t attempt, const v1::Notes& notes) {
  const LogSummary& before = job.progress().workflow().log();
  const uint64_t known = before.attempt() == attempt ? before.attempt_lines() : 0;
  const uint64_t logged = notes.first_line() + notes.lines_size();
  if (notes.lines().empty() || logged <= known) return;

  if (known > notes.first_line()) Reached<"lines of a log come again with new ones">();
  internal::LogRecord record;
  record.set_attempt(job.progress().attempts() + 1);
  record.set_bytes_before(before.end().bytes());
  LogSummary::Mark end = before.end();
  end.set_lines(end.lines() + logged - known);
  for (auto i = static_cast<int>(known - std::min(known, notes.first_line()));
       i < notes.lines_size(); ++i) {
    record.add_lines(notes.lines(i));
    record.add_times_us(notes.times_us(i));
    end.set_bytes(end.bytes() + notes.lines(i).size());
  }
  jobs.histories().Put(job, LogKey(end.lines()), record.SerializeAsString());

  LogSummary& log = *job.progress().mutable_workflow()->mutable_log();
  *log.mutable_end() = std::move(end);
  log.set_attempt(attempt);
  log.set_attempt_lines(logged);
  TrimLog(jobs, job, log);
}

uint64_t StartOf(const v1::AttemptError& error) { return MicrosOf(error.started()); }

// A traceback is stored under its attempt's start, and a clock that steps back can repeat one.
void MakeStartUnique(v1::AttemptError& error, const internal::Progress& progress) {
  const auto& others = progress.errors();
  while (std::ranges::find(others, StartOf(error), StartOf) != others.end()) {
    SetTime(*error.mutable_started(), StartOf(error) + 1);
  }
}

}  // namespace

void RecordNotes(WorkingSet& jobs, LiveJob& job, uint64_t attempt, const v1::Notes& notes) {
  AppendLines(jobs, job, attempt, notes);
  if (notes.has_progress()) *job.progress().mutable_reported() = notes.progress();
  jobs.Rewrite(job);
}

void RecordError(WorkingSet& jobs, LiveJob& job, v1::AttemptError error) {
  auto& errors = *job.progress().mutable_errors();
  if (errors.size() == kMaxErrors) {
    const std::string oldest = TracebackKey(StartOf(errors[0]));
    if (job.progress().workflow().tracebacks()) {
      jobs.histories().Erase(job, oldest, KeyAfter(oldest));
    }
    errors.erase(errors.begin());
  }
  if (error.has_started()) MakeStartUnique(error, job.progress());
  if (!error.traceback().empty()) {
    jobs.histories().Put(job, TracebackKey(StartOf(error)),
                         BackAsUtf8(error.traceback(), kMaxTracebackBytes));
    job.progress().mutable_workflow()->set_tracebacks(true);
    // Clearing it would keep its memory.
    delete error.release_traceback();
  }
  *errors.Add() = std::move(error);
}

void ForgetErrors(WorkingSet& jobs, LiveJob& job) {
  job.progress().clear_errors();
  if (!job.progress().workflow().tracebacks()) return;
  jobs.histories().Erase(job, TracebackKey(0), TracebackKey(UINT64_MAX));
  job.progress().mutable_workflow()->clear_tracebacks();
}

}  // namespace gyre
