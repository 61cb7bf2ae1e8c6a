// The job engine: answers the requests of peer.proto for the partitions that this kernel owns.
//
// A job's way through it: Intake tells it from a duplicate; Lifecycle commits it and puts it in a
// line of the WorkingSet; the Scheduler gives it to the Runner or to Leases; Lifecycle commits its
// outcome; the Audience hears of each step once the Committer says that it is durable.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "services/engine/commit/context.h"
#include "services/engine/lifecycle/takeover.h"
#include "services/sdk/job.h"
#include "services/store/backend.h"

namespace gyre {

// Used on the loop's thread. Destroy it only when the loop has stopped for good.
class Engine {
 public:
  Engine(Surroundings surroundings, std::vector<Handler> handlers);
  ~Engine();

  // Takes an encoded Request, and returns false if it is malformed. A submission has passed
  // CheckJob. Pass all of a partition's batch in one callback.
  bool Handle(std::string_view encoded, const std::shared_ptr<Replier>& replier);
  // Some replier is no longer connected.
  void OnDisconnected();

  bool Owns(Partition partition) const;

  // Starts to serve a partition that the store has given to this incarnation. The image has the
  // jobs of those accusations that concern it.
  void Adopt(PartitionImage image, const Takeover& takeover);

  // Starts no more of an owned partition's jobs. Returns whether none is running in this kernel.
  bool Pause(Partition partition);

  // Stops serving an owned partition. It may be released once WhenDurable calls back.
  void Drop(Partition partition);

  void WhenDurable(Callback callback);

 private:
  class Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace gyre
