// The reads that a back end offers to the code that answers lookups and loads partitions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "gyre/internal/store.pb.h"
#include "services/protocol/job_run.h"
#include "services/protocol/wire.h"
#include "services/store/lookup.h"

namespace gyre {

class ImageSet;

// One snapshot of the shared tables, used on one thread. Every method may throw a StoreError. A
// scan goes on for as long as its visitor returns true; the visitor may make reads of other kinds.
class Tables {
 public:
  struct JobRow {
    // From a back end's row that starts with id, status, kind, key and queue.
    template <typename Row>
    static JobRow Of(const Row& row) {
      return {row.Integer(0), static_cast<v1::JobStatus>(row.Integer(1)), row.Bytes(2),
              row.Bytes(3), row.Bytes(4).starts_with(kRunQueuePrefix)};
    }

    JobId id;
    v1::JobStatus status;
    std::string_view kind;
    std::string_view key;
    // It holds further jobs, whose ids follow this one.
    bool is_run;
  };

  struct Block {
    // From one that starts with first job, id and last job.
    template <typename Row>
    static Block Of(const Row& row) {
      return {row.Integer(1), row.Integer(0), row.Integer(2)};
    }

    uint64_t id;
    JobId first_job;
    JobId last_job;
  };

  using RecordVisitor = absl::FunctionRef<void(size_t, std::string_view)>;
  using IdVisitor = absl::FunctionRef<void(size_t, JobId)>;
  using BytesVisitor = absl::FunctionRef<void(std::string_view)>;
  using SortKeyVisitor = absl::FunctionRef<bool(SortKey)>;
  using JobVisitor = absl::FunctionRef<bool(const JobRow&)>;
  using EndedVisitor = absl::FunctionRef<bool(const JobRow&, uint64_t finished_us)>;
  using BlockVisitor = absl::FunctionRef<bool(const Block&)>;
  using ActorVisitor = absl::FunctionRef<bool(v1::ActorSummary)>;
  using NamedVisitor = absl::FunctionRef<bool(std::string_view, std::string_view)>;
  using QueueVisitor = absl::FunctionRef<void(std::string_view name, SortKey)>;
  using RowVisitor = absl::FunctionRef<void(std::string_view key, std::string_view value)>;

  virtual ~Tables() = default;

  // Visits the records of the rows that have these ids, in that order and with their indexes. It
  // stops after the one that takes it past `max_bytes`. A row's id is that of its first job.
  virtual void ReadJobs(std::span<const JobId> ids, size_t max_bytes, RecordVisitor visit) = 0;
  // For each of `ids` that may be in a row that holds a run, visits its index and that row's id.
  virtual void FindRuns(std::span<const JobId> ids, IdVisitor visit) = 0;
  // Fills in those of `actors` that have a row, going by their kinds and keys. A larger state than
  // `max_state_bytes` is cleared.
  virtual void ReadActors(std::span<internal::ActorRecord* const> actors,
                          uint64_t max_state_bytes) = 0;
  virtual void ReadBlock(uint64_t id, BytesVisitor visit) = 0;
  // Stops after the row that takes the values past `max_bytes`.
  virtual void ReadHistory(const HistoryLookup& lookup, size_t max_bytes, RowVisitor visit) = 0;
  // 0 if no job holds the actor's key.
  virtual JobId ReadHead(const HeadLookup& actor) = 0;
  virtual Found ReadInbox(const InboxLookup& lookup) = 0;
  // The last that ScanBlocks would visit.
  virtual std::optional<Block> LastBlock(JobId earliest, JobId latest, JobId reaching) = 0;

  // In order. The visitor is likely to want about `expected` of them.
  virtual void ScanQueue(const std::string& name, SortKey from, size_t expected,
                         SortKeyVisitor visit) = 0;
  // The first `limit` rows of the queues whose names are in [from, to), by name and in order.
  virtual void ScanQueues(const std::string& from, const std::string& to, size_t limit,
                          QueueVisitor visit) = 0;
  // By id. With `ended`, only the failed and the cancelled.
  virtual void ScanJobs(JobId from, bool ended, JobVisitor visit) = 0;
  // The same, backwards.
  virtual void ScanJobsBack(JobId from, bool ended, JobVisitor visit) = 0;
  // The failed and the cancelled, backwards by when they finished. Given a kind, it leaves out
  // other kinds and statuses.
  virtual void ScanEnded(const std::string& kind, v1::JobStatus status, SortKey from,
                         EndedVisitor visit) = 0;
  // The archive blocks that start in [earliest, latest] and reach `reaching`, by first job.
  virtual void ScanBlocks(JobId earliest, JobId latest, JobId reaching, BlockVisitor visit) = 0;
  // All that start no later than `latest`, backwards.
  virtual void ScanBlocksBack(JobId latest, BlockVisitor visit) = 0;
  // By kind and key.
  virtual void ScanActors(const HeadLookup& from, ActorVisitor visit) = 0;
  // Names and records, by name.
  virtual void ScanSchedules(const std::string& from, NamedVisitor visit) = 0;
  // The rows of flow_keys.h whose keys are in [from, to), by key.
  virtual void ScanFlow(const std::string& from, const std::string& to, NamedVisitor visit) = 0;

  // Gives the images their last tick, epochs, tallies, receipts, high-water marks, fingerprints and
  // outboxes.
  virtual void Fill(ImageSet& images) = 0;

  // Throws an error that names the store.
  [[noreturn]] virtual void Damaged(std::string_view how) const = 0;

  void Decode(std::string_view bytes, google::protobuf::MessageLite& message) const {
    if (!gyre::Decode(bytes, message)) {
      Damaged("a record cannot be decoded");
    }
  }
  JobRun ReadRun(std::string_view record) const {
    JobRun jobs;
    if (!jobs.Read(record)) Damaged("a record cannot be decoded");
    return jobs;
  }
  static v1::ActorSummary Summary(std::string_view kind, std::string_view key, uint64_t state_bytes,
                                  uint64_t version, uint64_t backlog, JobId head) {
    v1::ActorSummary actor;
    actor.set_kind(std::string(kind));
    actor.set_key(std::string(key));
    actor.set_state_bytes(state_bytes);
    actor.set_version(version);
    actor.set_backlog(backlog);
    if (backlog > 0) WriteJobId(head, *actor.mutable_job());
    return actor;
  }
  // Of a run of one.
  internal::JobRecord DecodeJob(const JobRun& job) const {
    internal::JobRecord record;
    Decode(job.Record(), record);
    return record;
  }
  // They point into `block`.
  std::vector<JobRun> RunsOf(std::string_view block) const {
    std::vector<JobRun> runs;
    Fields fields(block);
    while (fields.Next()) {
      if (fields.field() == internal::ArchiveBlock::kErasedFieldNumber) continue;
      runs.push_back(ReadRun(fields.bytes()));
    }
    if (!fields.ok()) Damaged("a record cannot be decoded");
    return runs;
  }
};

}  // namespace gyre
