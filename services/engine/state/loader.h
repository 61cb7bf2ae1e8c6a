// Brings jobs and actors into memory when they are needed.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

class WorkingSet;

// A method that finds something missing from memory starts to read it and returns null or false.
// Ask again from Store::AfterLookups. A pointer is good until the caller returns to the loop.
class Loader {
 public:
  // Gets NOT_FOUND, Context::NotOwned, or why the store could not be read, in place of a job.
  using JobCallback = absl::AnyInvocable<void(absl::StatusOr<LiveJob*>)>;

  Loader(Context& context, WorkingSet& jobs) : context_(context), jobs_(jobs) {}

  // Calls `then`, at once if the job is in memory.
  void WithJob(JobId id, JobCallback then);
  // The same, but behind the lookups even if the job is in memory, so that such calls keep their
  // order.
  void WithJobInOrder(JobId id, JobCallback then);
  LiveActor* Actor(OwnedPartition& owned, Kind& kind, std::string_view key);
  bool HasState(LiveActor& actor);

  // The first job of a queue; also null if the queue is empty.
  LiveJob* FirstQueued(GroupQueue& queue);
  LiveJob* FirstBlocked(LiveActor& actor);
  LiveJob* FirstTimed(Kind& kind);
  LiveJob* FirstEnded();
  LiveJob* FirstExpiring();
  // Reads more of a queue well before what is in memory has gone, so that it does not run dry.
  void TopUp(GroupQueue& queue);

  // Takes what has been read, but for what is in memory already.
  void Install(Found& found);

 private:
  static bool NeedsLoad(const JobQueue& queue);
  // An actor's queue has a `partition`, and may go with that while it is read. Any other has the
  // jobs of all active partitions, and stays. `then` may be null.
  void LoadQueue(JobQueue& queue, std::string name, std::optional<Partition> partition,
                 Callback then);
  void LoadQueued(GroupQueue& queue);
  LiveJob* FirstOfKernel(JobQueue& queue, const char* name);
  void LoadActor(const Kind& kind, std::string_view key, bool any_size);
  void Install(internal::ActorRecord& record);
  void Install(internal::JobRecord& record);
  void Install(const FoundRun& run);
  // `place` is that of the job, or of the first of the range, in the run.
  void SetProgress(LiveJob& job, const FoundRun& run, size_t place);

  Context& context_;
  WorkingSet& jobs_;
  absl::flat_hash_set<ActorName> loading_actors_;
};

}  // namespace gyre
