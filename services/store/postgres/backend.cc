#include "services/store/postgres/backend.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "services/common/version.h"
#include "services/protocol/records.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/checkpoint/postdated_blocks.h"
#include "services/store/format.h"
#include "services/store/journal/record.h"
#include "services/store/postgres/tables/checkpoint.h"
#include "services/store/postgres/tables/inbox.h"
#include "services/store/postgres/tables/journal.h"
#include "services/store/postgres/tables/schema.h"
#include "services/store/postgres/tables/snapshot.h"
#include "services/store/read/images.h"
#include "services/store/read/reader.h"

namespace gyre {
namespace postgres {
namespace {

[[noreturn]] void ThrowFenced() {
  throw StoreError("this incarnation was taken for dead", absl::StatusCode::kUnavailable);
}

// Two rows guard an incarnation. Each of its commits and claims locks its row in `incarnations`,
// so marking that row dead waits for the one in flight and stops all later ones. Whoever
// checkpoints its journal locks its row in `journals`, so each record is checkpointed once, even by
// two who each think it is theirs to checkpoint. They are apart so that a commit never waits for a
// checkpoint.
class PostgresBackend final : public Backend {
 public:
  PostgresBackend(std::string url, uint64_t incarnation, const Retention& retention)
      : url_(std::move(url)),
        incarnation_(incarnation),
        retention_(retention),
        appender_(url_, incarnation_),
        tables_(url_, incarnation_),
        reader_(std::in_place, url_, incarnation_) {
    PrepareTables(tables_);
    tables_.Send("INSERT INTO incarnations VALUES($1, $2, false, 0, $3)", incarnation_, kVersion,
                 kFormat);
    tables_.Query("INSERT INTO journals VALUES($1, 0)", incarnation_);
    // A node that has raised the format meanwhile did not see that row.
    RequireCurrentFormat(tables_);
  }

  // Checkpoints delete the records that they have checkpointed.
  absl::Status Append(uint64_t position, std::string_view commit, uint64_t checkpointed) override {
    return CatchStoreErrors([&] {
      // An update leaves a version of the row that every later commit walks past, for as long as
      // any connection holds an older snapshot. A lock leaves none, so `appended` moves only once
      // for each checkpoint: enough to show that the journal should not be empty.
      const bool record = recorded_ <= checkpointed;
      const char* sql = record ? R"sql(
          WITH live AS (UPDATE incarnations SET appended = $2 WHERE id = $1 AND NOT dead RETURNING 1)
          INSERT INTO commits SELECT $1, $2, $3, $4, $5 FROM live)sql"
                               : R"sql(
          WITH live AS (SELECT FROM incarnations WHERE id = $1 AND NOT dead FOR NO KEY UPDATE)
          INSERT INTO commits SELECT $1, $2, $3, $4, $5 FROM live)sql";
      const JournalRecord row = JournalRecord::Of(incarnation_, position, commit);
      const Rows appended =
          appender_.Query(sql, incarnation_, position, commit, row.format, row.checksum);
      if (appended.changed() == 0) ThrowFenced();
      if (record) recorded_ = position;
    });
  }

  absl::StatusOr<BlockRange> Checkpoint(uint64_t position) override {
    return CatchStoreErrors([&] {
      while (checkpointed_ < position) {
        if (LockJournal(incarnation_) != checkpointed_) ThrowFenced();
        NetEffect effect;
        const uint64_t reached =
            ReadJournal(tables_, incarnation_, checkpointed_, position, effect, position);
        CheckpointAndCommit(incarnation_, checkpointed_, reached, effect);
        checkpointed_ = reached;
      }
      const absl::Time now = absl::Now();
      if (absl::AbsDuration(now - receipts_expired_) > kExpireReceiptsEvery) {
        ExpireReceipts(tables_, incarnation_, now);
        receipts_expired_ = now;
      }
      const BlockRange blocks = ExpireBlocks(tables_, retention_, postdated_, now);
      said_expired_ = std::max(said_expired_, blocks.last_expired);
      return blocks;
    });
  }

  absl::StatusOr<std::vector<PartitionImage>> Claim(const ClaimRequest& request) override {
    return CatchStoreErrors([&] {
      for (Rows others = tables_.Query("SELECT id FROM incarnations WHERE id <> $1", incarnation_);
           others.Next();) {
        if (request.is_dead(others.Integer(0))) Retire(others.Integer(0));
      }
      const std::vector<Partition> taken = Take(request.wanted);
      if (std::ranges::count(taken, kCoordinatorPartition) > 0) {
        TakeOverInbox(tables_, request.max_payload_bytes);
      }
      Snapshot snapshot(tables_);
      std::vector<PartitionImage> images = ImageSet::Load(snapshot, taken, request.jobs_to_load);
      snapshot.End();
      for (PartitionImage& image : images) KeepLateFingerprints(image);
      return images;
    });
  }

  absl::Status Release(std::span<const Partition> partitions) override {
    return CatchStoreErrors([&] {
      tables_.Query(
          "UPDATE partitions SET owner = NULL, epoch = 0 WHERE id = ANY($1) AND owner = $2",
          Integers::Of(partitions), incarnation_);
    });
  }

  absl::StatusOr<std::vector<Found>> Find(std::span<const Lookup> lookups,
                                          size_t max_bytes) override {
    std::vector<Found> found;
    absl::Status status;
    // Unlike a write, a read can be tried again on a new connection.
    for (int tries = 0; tries < 2 && found.empty(); ++tries) {
      status = CatchStoreErrors([&] {
        if (!reader_.has_value()) reader_.emplace(url_, incarnation_);
        Snapshot snapshot(*reader_);
        Reader(snapshot).Answer(lookups, max_bytes, found);
        snapshot.End();
      });
      if (!status.ok()) reader_.reset();
    }
    if (found.empty()) return status;
    return found;
  }

  absl::Status Close() override {
    return CatchStoreErrors([&] { Retire(incarnation_); });
  }

 private:
  // Begins a transaction, and returns how far the journal has been checkpointed. Returns nothing,
  // with no transaction open, if it has gone or another is checkpointing it: that one may be paused
  // for ever.
  std::optional<uint64_t> LockJournal(uint64_t incarnation) {
    tables_.Send("BEGIN");
    Rows journal = tables_.Query(
        "SELECT folded FROM journals WHERE incarnation = $1 FOR UPDATE SKIP LOCKED", incarnation);
    if (journal.Next()) return journal.Integer(0);
    tables_.Query("COMMIT");
    return {};
  }

  // Another kernel's archive block can appear after this one has been told that its number has
  // expired.
  void KeepLateFingerprints(PartitionImage& image) const {
    for (auto& [fingerprint, owner] : image.fingerprints) {
      if (owner.block != 0) owner.block = std::max(owner.block, said_expired_ + 1);
    }
  }

  void CheckpointAndCommit(uint64_t incarnation, uint64_t after, uint64_t position,
                           NetEffect& effect) {
    tables_.Send("DELETE FROM commits WHERE incarnation = $1 AND position > $2 AND position <= $3",
                 incarnation, after, position);
    tables_.Send("UPDATE journals SET folded = $2 WHERE incarnation = $1", incarnation, position);
    Apply(tables_, incarnation, effect, retention_, absl::Now());
    tables_.Query("COMMIT");
  }

  // Does nothing, or a part, if another is at it.
  void Retire(uint64_t incarnation) {
    // Even if it is marked already: the journal may end in a commit that no standby has, and this
    // later one returns only once they have both.
    Rows marked = tables_.Query(
        "UPDATE incarnations SET dead = true WHERE id = $1 RETURNING appended", incarnation);
    if (!marked.Next()) return;
    while (const std::optional<uint64_t> checkpointed = LockJournal(incarnation)) {
      NetEffect effect;
      const uint64_t reached =
          ReadJournal(tables_, incarnation, *checkpointed, marked.Integer(0), effect);
      if (reached > *checkpointed) {
        CheckpointAndCommit(incarnation, *checkpointed, reached, effect);
        continue;
      }
      tables_.Send("UPDATE partitions SET owner = NULL WHERE owner = $1", incarnation);
      RemoveJournal(tables_, incarnation);
      tables_.Send("DELETE FROM incarnations WHERE id = $1", incarnation);
      tables_.Query("COMMIT");
      return;
    }
  }

  std::vector<Partition> Take(std::span<const Partition> wanted) {
    // Kernels ask again and again while they wait for a handover, and this spares them a commit.
    const Integers ids = Integers::Of(wanted);
    if (!tables_.Query("SELECT FROM partitions WHERE id = ANY($1) AND owner IS NULL", ids).Next()) {
      return {};
    }
    // A standby that confirms this commit also has all that will be read of these partitions.
    Rows rows = tables_.Query(R"sql(
        WITH live AS (UPDATE incarnations SET dead = false WHERE id = $1 AND NOT dead RETURNING 1),
          taken AS (
            UPDATE partitions SET owner = $1, epoch = epoch + 1
            WHERE EXISTS (SELECT FROM live) AND id = ANY(ARRAY(
              SELECT id FROM partitions WHERE id = ANY($2) AND owner IS NULL FOR UPDATE SKIP LOCKED))
            RETURNING id)
        SELECT id, id IS NOT NULL FROM live LEFT JOIN taken ON true ORDER BY id)sql",
                              incarnation_, ids);
    if (rows.count() == 0) ThrowFenced();
    std::vector<Partition> taken;
    while (rows.Next() && rows.Integer(1) != 0) taken.push_back(rows.Integer(0));
    return taken;
  }

  const std::string url_;
  const uint64_t incarnation_;
  const Retention retention_;

  // The committing thread's.
  Database appender_;
  uint64_t recorded_ = 0;  // As `appended`.

  // The checkpointing thread's.
  Database tables_;
  uint64_t checkpointed_ = 0;
  uint64_t said_expired_ = 0;
  PostdatedBlocks postdated_{retention_.keep};
  absl::Time receipts_expired_ = absl::Now();

  // The reading thread's.
  std::optional<Database> reader_;
};

}  // namespace
}  // namespace postgres

absl::StatusOr<std::unique_ptr<Backend>> OpenPostgresBackend(const std::string& url,
                                                             uint64_t incarnation,
                                                             const Retention& retention) {
  return CatchStoreErrors([&]() -> std::unique_ptr<Backend> {
    return std::make_unique<postgres::PostgresBackend>(url, incarnation, retention);
  });
}

}  // namespace gyre
