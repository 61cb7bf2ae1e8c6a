#include "tests/simulation/disk.h"

#include <utility>

#include "services/store/sqlite/backend.h"

namespace gyre::simulation {
namespace {

class SharedBackend final : public Backend {
 public:
  SharedBackend(Disk& disk, uint64_t incarnation)
      : disk_(disk),
        incarnation_(incarnation),
        real_(OpenSqliteBackend(disk.folder, incarnation, disk.retention).value()) {
    disk_.backends[incarnation_] = real_.get();
  }
  ~SharedBackend() override { disk_.backends.erase(incarnation_); }

  absl::Status Append(uint64_t position, std::string_view commit, uint64_t checkpointed) override {
    if (Retired() && !disk_.fenced) return absl::OkStatus();
    return Write([&] {
      absl::Status status = real_->Append(position, commit, checkpointed);
      if (!status.ok()) return status;
      disk_.inbox.OnCommit(incarnation_, position, commit);
      for (const auto& observer : disk_.observers) observer(commit);
      return status;
    });
  }

  absl::StatusOr<BlockRange> Checkpoint(uint64_t position) override {
    return Write([&] {
      disk_.inbox.OnCheckpoint(incarnation_, position);
      return real_->Checkpoint(position);
    });
  }

  absl::StatusOr<std::vector<PartitionImage>> Claim(const ClaimRequest& request) override {
    ClaimRequest noted = request;
    noted.is_dead = [&](uint64_t other) {
      if (!request.is_dead(other)) return false;
      disk_.retired.insert(other);
      disk_.inbox.OnCheckpoint(other, UINT64_MAX);
      return true;
    };
    return Write([&] {
      absl::StatusOr<std::vector<PartitionImage>> images = real_->Claim(noted);
      if (!images.ok()) return images;
      for (const PartitionImage& image : *images) disk_.owners[image.partition] = incarnation_;
      return images;
    });
  }

  absl::Status Release(std::span<const Partition> partitions) override {
    return Write([&] { return real_->Release(partitions); });
  }

  absl::StatusOr<std::vector<Found>> Find(std::span<const Lookup> lookups, size_t bytes) override {
    absl::StatusOr<std::vector<Found>> found = real_->Find(lookups, bytes);
    for (size_t i = 0; found.ok() && i < found->size(); ++i) {
      const auto* lookup = std::get_if<InboxLookup>(&lookups[i]);
      if (lookup != nullptr) (*found)[i] = disk_.inbox.Read(*lookup);
    }
    return found;
  }

  absl::Status Close() override { return real_->Close(); }

 private:
  bool Retired() const { return disk_.retired.contains(incarnation_); }

  // UNAVAILABLE is the one error that the simulation expects.
  template <typename Work>
  std::invoke_result_t<Work> Write(Work work) {
    if (Retired()) return absl::UnavailableError("it was taken for dead");
    if (disk_.world.Fault(400)) return absl::UnavailableError("a write failed");
    auto result = work();
    if (result.ok() && disk_.world.Fault(200))
      return absl::UnavailableError("a write's answer was lost");
    return result;
  }

  Disk& disk_;
  const uint64_t incarnation_;
  const std::unique_ptr<Backend> real_;
};

}  // namespace

std::unique_ptr<Backend> Disk::Open(uint64_t incarnation) {
  return std::make_unique<SharedBackend>(*this, incarnation);
}

bool Disk::Holds(JobId job) const {
  const Lookup lookup = JobLookup{job};
  return !backends.empty() &&
         !backends.begin()->second->Find({&lookup, 1}, SIZE_MAX).value().front().jobs.empty();
}

}  // namespace gyre::simulation
