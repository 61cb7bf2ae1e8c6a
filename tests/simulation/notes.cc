#include "tests/simulation/notes.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "services/protocol/notes.h"
#include "services/protocol/requests.h"

namespace gyre::simulation {
namespace {

constexpr uint64_t kBatches = 4;

// Now and then they are more than a log keeps.
uint64_t LinesPerBatch(uint64_t lease) { return lease % 3 != 0 ? 0 : lease % 13 == 0 ? 400 : 2; }

// They sort in the order in which they were logged.
std::string LineOf(uint64_t lease, uint64_t number) {
  return absl::StrFormat("%020d %04d", lease, number);
}

std::string TracebackOf(const std::string& error) { return "at " + error; }

void CheckLog(const SentJob& job, const v1::LogResponse& log) {
  for (int i = 1; i < log.lines_size(); ++i) {
    if (log.lines(i - 1).text() < log.lines(i).text()) continue;
    Violation("the log of " + job.spec.payload() + " repeats itself at " + log.lines(i).text());
  }
  if (static_cast<size_t>(log.lines_size()) > kMaxLogLines) Violation("a log is too long");
  const uint64_t lease = std::stoull(job.outcome.value_or(v1::Job()).result());
  const uint64_t lines = LinesPerBatch(lease);
  const auto kept = static_cast<uint64_t>(log.lines_size());
  for (uint64_t back = 1; back <= lines; ++back) {
    const std::string wanted = LineOf(lease, kBatches * lines - back);
    if (back <= kept && log.lines(static_cast<int>(kept - back)).text() == wanted) continue;
    Violation("the log of " + job.spec.payload() + " has lost " + wanted);
  }
}

}  // namespace

std::deque<v1::Notes> PlanNotes(v1::Outcome& outcome) {
  const uint64_t lease = outcome.lease().number();
  if (outcome.has_failure()) {
    v1::Failure& failure = *outcome.mutable_failure();
    failure.set_error(absl::StrCat(failure.error(), ", said lease ", lease));
    failure.set_traceback(TracebackOf(failure.error()));
  }
  std::deque<v1::Notes> batches;
  const uint64_t lines = LinesPerBatch(lease);
  if (lines == 0) return batches;
  for (uint64_t first = 0; first < kBatches * lines; first += lines) {
    v1::Notes& notes = batches.emplace_back();
    *notes.mutable_lease() = outcome.lease();
    // Some repeat the last line of the batch before.
    const uint64_t from = first > 0 && lease % 2 == 0 ? first - 1 : first;
    notes.set_first_line(from);
    for (uint64_t i = from; i < first + lines; ++i) notes.add_lines(LineOf(lease, i));
  }
  *outcome.mutable_notes() = std::move(batches.back());
  batches.pop_back();
  return batches;
}

void CheckNotes(const History& history, const History::Ask& ask) {
  for (const SeenActor& actor : history.actors) {
    if (actor.kind != "work") continue;
    for (const SentJob& job : actor.jobs) {
      const internal::Reply log = ask(LogOf(job.id, 0).value_or(internal::Request()));
      if (!log.has_log()) Violation("a read of a log got: " + log.report().message());
      if (log.log().job().status() == v1::JOB_STATUS_SUCCEEDED) CheckLog(job, log.log());
      const internal::Reply details = ask(GetRequest(ParseJobId(job.id).value_or(0)));
      for (const v1::AttemptError& error : details.report().job().errors()) {
        const bool from_worker = error.error().find("said lease") != std::string::npos;
        if (error.traceback() == (from_worker ? TracebackOf(error.error()) : "")) continue;
        Violation(error.error() + " has the traceback: " + error.traceback());
      }
    }
  }
}

}  // namespace gyre::simulation
