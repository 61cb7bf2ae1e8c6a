#include "services/store/actors/checkpointer.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// A takeover has to checkpoint what is left, so a busy kernel leaves little.
constexpr size_t kBusyBytes = size_t{1} << 20;
constexpr absl::Duration kWaitWhenBusy = absl::Milliseconds(100);
// But each checkpoint writes every busy actor again, so slow ones come less often.
constexpr int kRestPerWork = 4;

}  // namespace

Checkpointer::Checkpointer(Birth& birth, StoreAccess& access,
                           absl::AnyInvocable<void(JournalPosition, BlockRange)> on_checkpointed)
    : Service(birth, ServiceId::kCheckpointer),
      access_(access),
      on_checkpointed_(std::move(on_checkpointed)),
      timer_(loop()),
      thread_(*this, "gyre-checkpoint", access.options.executor) {
  timer_.Unref();
  ConsiderCheckpoint();
}

void Checkpointer::OnDurable(JournalPosition position) {
  durable_ = position;
  ConsiderCheckpoint();
}

void Checkpointer::Sync(Callback done) {
  syncs_.push_back(std::move(done));
  ConsiderCheckpoint();
}

void Checkpointer::ConsiderCheckpoint() {
  if (checkpointing_ || access_.failed) return;
  const StoreOptions& options = access_.options;
  const size_t bytes = durable_.bytes - checkpointed_.bytes;
  if (!syncs_.empty() || bytes >= options.checkpoint_bytes) return Checkpoint();
  absl::Duration wait = options.checkpoint_every;
  if (bytes >= kBusyBytes)
    wait = std::min(wait, std::max(kWaitWhenBusy, kRestPerWork * last_took_));
  if (!timer_.active() || timer_.remaining() > wait) timer_.Start(wait, [this] { Checkpoint(); });
}

void Checkpointer::Checkpoint() {
  timer_.Stop();
  checkpointing_ = true;
  thread_.Run(
      [this, position = durable_] { return access_.backend->Checkpoint(position.commits); },
      [this, position = durable_, began_ns = loop().NowNs(),
       syncs = std::exchange(syncs_, {})](const absl::StatusOr<BlockRange>& blocks) mutable {
        if (!access_.Wrote(blocks.status())) return;
        checkpointing_ = false;
        last_took_ = absl::Nanoseconds(loop().NowNs() - began_ns);
        on_checkpointed_(checkpointed_ = position, *blocks);
        ConsiderCheckpoint();
        for (Callback& done : syncs) done();
      });
}

void Checkpointer::Claim(ClaimRequest request, OnClaimed done) {
  if (access_.failed) return;
  thread_.Run(
      [this, request = std::move(request)] { return access_.backend->Claim(request); },
      [this, done = std::move(done)](absl::StatusOr<std::vector<PartitionImage>> images) mutable {
        if (access_.Wrote(images.status())) done(*std::move(images));
      });
}

void Checkpointer::Release(std::vector<Partition> partitions, Callback done) {
  Sync([this, partitions = std::move(partitions), done = std::move(done)]() mutable {
    thread_.Run(
        [this, partitions = std::move(partitions)] { return access_.backend->Release(partitions); },
        [this, done = std::move(done)](const absl::Status& status) mutable {
          if (access_.Wrote(status)) done();
        });
  });
}

}  // namespace gyre
