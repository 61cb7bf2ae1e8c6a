#include "services/store/checkpoint/block_eraser.h"

#include <algorithm>
#include <utility>

#include "services/protocol/wire.h"
#include "services/store/error.h"

namespace gyre {
namespace {

[[noreturn]] void ThrowMalformedBlock() { ThrowStoreDamaged("an archive block is malformed"); }

}  // namespace

BlockEraser::BlockEraser(std::vector<JobId> jobs) : jobs_(std::move(jobs)) {
  std::ranges::sort(jobs_);
}

std::vector<IdRange> BlockEraser::Starts() const {
  std::vector<IdRange> ranges;
  for (const JobId job : jobs_) {
    const JobId earliest = EarliestBlockWith(job);
    if (ranges.empty() || earliest > ranges.back().last) ranges.push_back({earliest, job});
    ranges.back().last = job;
  }
  return ranges;
}

bool BlockEraser::MayConcern(IdRange block) const {
  const auto job = std::ranges::lower_bound(jobs_, block.first);
  return job != jobs_.end() && *job <= block.last;
}

std::optional<BlockEraser::Block> BlockEraser::Erase(std::string_view fingerprints,
                                                     std::string_view jobs) const {
  constexpr int kErased = internal::ArchiveBlock::kErasedFieldNumber;
  Block kept;
  uint64_t earlier = 0;
  uint64_t erased = 0;
  Fields fields(jobs);
  while (fields.Next()) {
    if (fields.field() == kErased) {
      earlier = fields.number();
    } else if (JobRun run; run.Read(fields.bytes())) {
      erased += AppendKept(run, kept.jobs);
    } else {
      ThrowMalformedBlock();
    }
  }
  if (!fields.ok()) ThrowMalformedBlock();
  if (erased == 0) return {};
  AppendVarint(kept.jobs, kErased, earlier + erased);
  kept.fingerprints = KeptFingerprints(fingerprints);
  return kept;
}

uint32_t BlockEraser::AppendKept(JobRun run, std::string& block) const {
  uint32_t erased = 0;
  while (run.count() > 0) {
    uint32_t kept = 0;
    while (kept < run.count() && !Has(IdInRun(run.first(), kept))) ++kept;
    const JobRun front = run.TakeFront(std::max(kept, 1U));
    if (kept == 0) ++erased;
    if (kept > 0) front.AppendToBlock(block);
  }
  return erased;
}

std::string BlockEraser::KeptFingerprints(std::string_view encoded) const {
  internal::BlockFingerprints all;
  if (!Decode(encoded, all) || all.jobs_size() != all.fingerprints_size()) ThrowMalformedBlock();
  internal::BlockFingerprints kept;
  for (int i = 0; i < all.jobs_size(); ++i) {
    if (Has(all.jobs(i))) continue;
    kept.add_fingerprints(all.fingerprints(i));
    kept.add_jobs(all.jobs(i));
  }
  return kept.SerializeAsString();
}

}  // namespace gyre
