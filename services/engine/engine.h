// The service that owns partitions: it answers every router's requests about them.
//
// A batch's way through it: Intake waits until it can be taken, and Admission tells its jobs from
// duplicates; Lifecycle commits each and puts it in a queue of the WorkingSet; a dispatcher gives
// it to the Runner or to Leases; Lifecycle commits its outcome; and Subscribers tells of each
// step once the Committer says that it is durable.
#pragma once

#include <memory>
#include <vector>

#include "gyre/internal/control.pb.h"
#include "services/engine/commit/context.h"
#include "services/sdk/job.h"

namespace gyre {

// Used on the loop's thread. Destroy it only when the loop has stopped for good.
class Engine final : public Service {
 public:
  // `on_settled` gets the version of a plan once the kernel owns exactly what that gives it.
  Engine(Birth& birth, uint64_t incarnation, Surroundings surroundings, StoreAccess store,
         std::vector<Handler> handlers, absl::AnyInvocable<void(uint64_t)> on_settled);
  ~Engine() override;

  // Its messages.
  void Handle(std::vector<Request> requests, std::shared_ptr<Replier> replier);
  // Some replier is no longer connected.
  void OnDisconnected();
  void SetPlan(std::shared_ptr<const internal::Plan> plan);

  Store& store();

 private:
  class Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace gyre
