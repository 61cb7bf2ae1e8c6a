#include "services/engine/query/note_reads.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "services/engine/messaging/subscribers.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/notes.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

// Goes through a range of a job's rows, a page at a time, and then answers.
struct RowRead {
  Context& context;
  WorkingSet& jobs;
  HistoryLookup rest;
  internal::Reply reply;
  Asker asker;
  // Returns false if the row makes no sense.
  absl::AnyInvocable<bool(const std::string& key, std::string& value, internal::Reply&)> take;
};

void ReadRows(const LiveJob& job, std::unique_ptr<RowRead> read) {
  Histories& histories = read->jobs.histories();
  HistoryLookup lookup = read->rest;
  histories.Read(job, std::move(lookup), [read = std::move(read)](auto page) mutable {
    // The rows that had not been checkpointed have gone with the partition, so the page lacks them.
    if (read->jobs.owned(PartitionOf(read->rest.job)) == nullptr) {
      return read->context.Refuse(read->asker, Context::NotOwned());
    }
    if (!page.ok()) return read->context.Refuse(read->asker, page.status());
    for (auto& [key, value] : page->rows) {
      if (read->take(key, value, read->reply)) continue;
      return read->context.Refuse(
          read->asker, absl::DataLossError("the store is damaged: the log of job " +
                                           FormatJobId(read->rest.job) + " cannot be read"));
    }
    if (!page->next.has_value()) return read->context.Tell(read->asker, std::move(read->reply));
    read->rest.from = *std::move(page->next);
    Loader& loader = read->jobs.loader();
    const JobId id = read->rest.job;
    loader.WithJob(id, [read = std::move(read)](const absl::StatusOr<LiveJob*>& again) mutable {
      if (!again.ok()) return read->context.Refuse(read->asker, again.status());
      ReadRows(**again, std::move(read));
    });
  });
}

bool AddTraceback(const std::string& key, std::string& traceback, internal::Reply& reply) {
  for (v1::AttemptError& error : *reply.mutable_report()->mutable_job()->mutable_errors()) {
    if (TracebackKey(MicrosOf(error.started())) == key) error.set_traceback(traceback);
  }
  return true;
}

}  // namespace

void TellWithTracebacks(Context& context, WorkingSet& jobs, const LiveJob& job,
                        internal::Reply details, Asker asker) {
  if (!job.progress().workflow().tracebacks()) return context.Tell(asker, std::move(details));
  HistoryLookup rows{job.id(), TracebackKey(0), TracebackKey(UINT64_MAX), kMaxLogLines};
  ReadRows(job,
           std::make_unique<RowRead>(RowRead{context, jobs, std::move(rows), std::move(details),
                                             std::move(asker), AddTraceback}));
}

void TellLog(Context& context, WorkingSet& jobs, const LiveJob& job, uint64_t first, Asker asker) {
  const internal::LogSummary::Mark& end = job.progress().workflow().log().end();
  internal::Reply reply;
  v1::LogResponse& log = *reply.mutable_log();
  *log.mutable_job() = Subscribers::ReplyAbout(job).report().job();
  log.mutable_job()->clear_result();
  log.set_next(end.lines());
  first = std::max(first, end.lines() - std::min<uint64_t>(end.lines(), kMaxLogLines));
  if (first >= end.lines()) return context.Tell(asker, std::move(reply));

  // The store has a little more than the log keeps.
  const auto add_lines = [first, end_bytes = end.bytes()](const std::string& key,
                                                          const std::string& value,
                                                          internal::Reply& into) {
    internal::LogRecord record;
    if (!Decode(value, record) || record.times_us_size() != record.lines_size()) return false;
    uint64_t number = NumberAtEndOf(key) - record.lines_size();
    uint64_t bytes = record.bytes_before();
    for (int i = 0; i < record.lines_size(); ++i, ++number) {
      const uint64_t start = std::exchange(bytes, bytes + record.lines(i).size());
      if (number < first || end_bytes - start > kMaxLogBytes) continue;
      v1::LogLine& line = *into.mutable_log()->add_lines();
      line.set_number(number);
      SetTime(*line.mutable_time(), record.times_us(i));
      line.set_attempt(record.attempt());
      line.set_text(record.lines(i));
    }
    return true;
  };
  HistoryLookup rows{job.id(), LogKey(first + 1), LogKey(end.lines() + 1), kMaxLogLines};
  ReadRows(job, std::make_unique<RowRead>(RowRead{context, jobs, std::move(rows), std::move(reply),
                                                  std::move(asker), add_lines}));
}

}  // namespace gyre
