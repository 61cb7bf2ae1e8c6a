// Who waits for which job to finish, and who watches which actor.
#pragma once

#include <array>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "services/common/prefetch.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

// For a sentence that people read, in UTC.
inline std::string FormatToTheSecond(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(time.seconds()),
                          absl::UTCTimeZone());
}

// Neither keeps its job or actor in memory. Their routers bound how many there are.
class Subscribers {
 public:
  explicit Subscribers(Context& context) : context_(context) {}

  static internal::Reply ReplyAbout(const LiveJob& job);
  // The same, with what Get adds.
  static internal::Reply DetailsOf(const LiveJob& job);

  // Sends `reply`, which is about the job. With `wait`, another follows when the job finishes.
  void Report(const LiveJob& job, const Asker& asker, internal::Reply reply, bool wait);
  // The same for a job that has just been accepted.
  void ReportAccepted(const LiveJob& job, const Asker& asker, bool wait);
  // For a submission whose job, which was accepted earlier, has been deleted since. A refusal would
  // have its client run it twice, so it is reported as it once was. Only a wait fails.
  void ReportDeleted(JobId id, const SubmittedJob& job, const Asker& asker, bool duplicate);
  // For a range that has just been accepted. The asker is that of its first job, and takes news.
  void ReportRangeAccepted(const LiveJob& range, Asker asker);
  // Sends the actor's state, which is in memory. With `watch`, its events follow.
  void ShowState(const LiveActor& actor, Asker asker, bool watch);

  // Each returns whether the reply would be large, and the asker has been told to fetch it later.
  // With `details`, the reply would be DetailsOf.
  bool DeferReport(const LiveJob& job, const Asker& asker, bool details, bool duplicate = false);
  bool DeferState(const internal::Request& request, const Asker& asker, size_t state_bytes);

  bool IsAwaited(JobId id) const { return partitions_[PartitionOf(id)].waiters.contains(id); }
  // Before a job with this id is accepted, or finishes.
  void Prefetch(JobId id) const { PrefetchKey(partitions_[PartitionOf(id)].waiters, id); }
  void OnErased(const LiveActor& actor);
  void OnFinished(const LiveJob& job);
  void OnEvents(const LiveJob& job, const google::protobuf::RepeatedPtrField<std::string>& events);

  void Withdraw(Partition partition, const internal::Request& request, const Asker& asker);
  void DropDisconnected();
  // Sends everyone on to the partition's next owner.
  void Drop(Partition partition);

 private:
  using Askers = absl::InlinedVector<Asker, 1>;
  using Name = std::pair<std::string, std::string>;

  struct OfPartition {
    absl::flat_hash_map<JobId, Askers> waiters;
    absl::flat_hash_map<Name, Askers> watchers;
  };

  void TellNews(const LiveJob& job, const Asker& asker);
  // Sends one copy to each replier, for all of its askers.
  void TellAll(const Askers& askers, internal::Reply reply);

  Context& context_;
  std::array<OfPartition, kPartitionCount> partitions_;
};

}  // namespace gyre
