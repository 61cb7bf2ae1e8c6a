#include "services/store/sqlite/backend.h"

#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "services/common/version.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/checkpoint/postdated_blocks.h"
#include "services/store/read/images.h"
#include "services/store/read/reader.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/io/database.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/tables/checkpoint.h"
#include "services/store/sqlite/tables/snapshot.h"
#include "services/store/sqlite/tables/table_writer.h"

namespace gyre {
namespace sqlite {
namespace {

class SqliteBackend final : public Backend {
 public:
  SqliteBackend(fs::path folder, uint64_t incarnation, const Retention& retention,
                std::function<absl::Time()> clock, const WriteLock& lock)
      : folder_(std::move(folder)),
        incarnation_(incarnation),
        retention_(retention),
        clock_(std::move(clock)),
        lock_file_(WriteLock::Open(folder_)),
        writer_(folder_, lock),
        reader_(folder_ / kTablesFile, Database::Mode::kMustExist, Database::Pages::kChecked) {
    // The file comes before the row, so a row without its file is damage and not a crash.
    appender_.emplace(folder_, incarnation_);
    journal_.emplace(folder_, incarnation_);
    writer_.Write(lock, [this] {
      tables_.Run("INSERT INTO incarnations VALUES(?, ?, 0)", incarnation_, kVersion);
    });
  }

  absl::Status Append(uint64_t position, std::string_view commit, uint64_t checkpointed) override {
    return CatchStoreErrors([&] { appender_->Append(position, commit, checkpointed); });
  }

  absl::StatusOr<BlockRange> Checkpoint(uint64_t position) override {
    return CatchStoreErrors([&] {
      while (checkpointed_ < position) {
        // Decoded before the lock is taken, since nobody else checkpoints a living journal.
        NetEffect effect;
        const uint64_t reached =
            journal_->Read(checkpointed_, position, kMaxCheckpointBytes, effect);
        if (reached == checkpointed_)
          throw StoreError("the journal lacks a commit that was appended");
        const WriteLock lock(lock_file_);
        WriteCheckpoint(lock, incarnation_, effect, reached);
        checkpointed_ = reached;
      }
      // With nothing to checkpoint, or after a burst, there may be something left to expire.
      if (HasExpiredBlock(tables_, retention_, postdated_, clock_())) {
        writer_.Write(WriteLock(lock_file_),
                      [this] { ExpireBlocks(tables_, retention_, postdated_, clock_()); });
      }
      return BlockRange{tables_.Integer("SELECT last_expired_pack FROM totals"),
                        tables_.Integer("SELECT last_pack FROM totals")};
    });
  }

  absl::StatusOr<std::vector<PartitionImage>> Claim(const ClaimRequest& request) override {
    return CatchStoreErrors([&] {
      const std::vector<Partition> taken = Take(request);
      Snapshot snapshot(tables_);
      return ImageSet::Load(snapshot, taken, request.jobs_to_load);
    });
  }

  absl::Status Release(std::span<const Partition> partitions) override {
    return CatchStoreErrors([&] {
      writer_.Write(WriteLock(lock_file_), [&] {
        for (const Partition partition : partitions) {
          tables_.Run("UPDATE partitions SET owner = NULL, epoch = 0 WHERE id = ? AND owner = ?",
                      partition, incarnation_);
        }
      });
    });
  }

  absl::StatusOr<std::vector<Found>> Find(std::span<const Lookup> lookups,
                                          size_t max_bytes) override {
    std::vector<Found> found;
    absl::Status status = CatchStoreErrors([&] {
      Snapshot snapshot(reader_);
      Reader(snapshot).Answer(lookups, max_bytes, found);
    });
    if (found.empty()) return status;
    return found;
  }

  absl::Status Close() override {
    return CatchStoreErrors([&] {
      appender_.reset();
      journal_.reset();
      Retire(WriteLock(lock_file_), incarnation_);
      tables_.CheckpointOnClose();
      reader_.CheckpointOnClose();
    });
  }

 private:
  std::vector<Partition> Take(const ClaimRequest& request) {
    const WriteLock lock(lock_file_);
    for (const auto& [other, checkpointed] : ListJournals(tables_)) {
      if (other != incarnation_ && request.is_dead(other)) Retire(lock, other);
    }
    std::vector<Partition> taken;
    for (const Partition partition : request.wanted) {
      if (tables_.Integer("SELECT owner IS NULL FROM partitions WHERE id = ?", partition) != 0) {
        taken.push_back(partition);
      }
    }
    // Kernels ask again and again while they wait for a handover, and this spares them a flush.
    if (taken.empty()) return taken;
    writer_.Write(lock, [&] {
      for (const Partition partition : taken) {
        tables_.Run("UPDATE partitions SET owner = ?, epoch = epoch + 1 WHERE id = ?", incarnation_,
                    partition);
      }
    });
    return taken;
  }

  // The position moves in the same transaction as the effect, so nothing is checkpointed twice.
  void WriteCheckpoint(const WriteLock& lock, uint64_t incarnation, NetEffect& effect,
                       uint64_t position) {
    // Receipts keep to the real clock, as their senders' patience does.
    const absl::Time now = absl::Now();
    writer_.Write(lock, [&] {
      if (tables_.Integer("SELECT count(*) FROM incarnations WHERE id = ?", incarnation) == 0) {
        throw StoreError("this incarnation was taken for dead");
      }
      // First, so that the pages that it frees are used at once.
      ExpireBlocks(tables_, retention_, postdated_, clock_());
      Apply(tables_, effect, retention_, now);
      tables_.Run("UPDATE incarnations SET folded = ? WHERE id = ?", position, incarnation);
      if (absl::AbsDuration(now - receipts_expired_) > kExpireReceiptsEvery) {
        ExpireReceipts(tables_, now);
        receipts_expired_ = now;
      }
    });
  }

  void Retire(const WriteLock& lock, uint64_t incarnation) {
    JournalReader(folder_, incarnation)
        .ReadRest(
            tables_.Integer("SELECT folded FROM incarnations WHERE id = ?", incarnation),
            [&](NetEffect& run, uint64_t last) { WriteCheckpoint(lock, incarnation, run, last); });
    writer_.Write(lock, [&] {
      tables_.Run("UPDATE partitions SET owner = NULL WHERE owner = ?", incarnation);
      tables_.Run("DELETE FROM incarnations WHERE id = ?", incarnation);
    });
    RemoveJournalsBut(folder_, ListJournals(tables_));
  }

  const fs::path folder_;
  const uint64_t incarnation_;
  const Retention retention_;
  const std::function<absl::Time()> clock_;

  // The committing thread's.
  std::optional<JournalWriter> appender_;

  // The checkpointing thread's.
  const File lock_file_;
  TableWriter writer_;
  Database& tables_ = writer_.database();
  std::optional<JournalReader> journal_;
  uint64_t checkpointed_ = 0;
  PostdatedBlocks postdated_{retention_.keep};
  absl::Time receipts_expired_ = absl::UnixEpoch();

  // The reading thread's.
  Database reader_;
};

}  // namespace
}  // namespace sqlite

absl::StatusOr<std::unique_ptr<Backend>> OpenSqliteBackend(const std::string& folder,
                                                           uint64_t incarnation,
                                                           const Retention& retention,
                                                           std::function<absl::Time()> clock) {
  return CatchStoreErrors([&]() -> std::unique_ptr<Backend> {
    // Absolute, or SQLite would take a folder called "file:x" for a URI.
    const std::filesystem::path path = std::filesystem::absolute(folder);
    sqlite::RequireCurrentFormat(path);
    const sqlite::File lock_file = sqlite::WriteLock::Open(path);
    return std::make_unique<sqlite::SqliteBackend>(path, incarnation, retention, std::move(clock),
                                                   sqlite::WriteLock(lock_file));
  });
}

}  // namespace gyre
