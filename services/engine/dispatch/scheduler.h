// Decides which queued job runs next, on a handler in this kernel or on a worker that asks.
//
// Kinds take turns, so a backlog of one does not hold up another. Within a kind the highest tier
// goes first, and within a tier the job that has been queued longest.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "kernel/timer.h"
#include "services/engine/messaging/outbox.h"
#include "services/engine/run/leases.h"
#include "services/engine/run/runner.h"

namespace gyre {

// peer.proto describes offers and pulls.
class Scheduler final : private Runnable {
 public:
  Scheduler(Context& context, WorkingSet& jobs, Runner& runner, Leases& leases,
            const Outbox& outbox);

  // Gives the kind a turn.
  void Wake(Kind& kind);

  void Offer(const internal::Offer& offer, Asker asker);
  void Pull(const internal::Pull& pull, Asker asker);
  void Withdraw(const internal::Offer& offer, const Asker& asker);
  void DropDisconnected();

 private:
  struct Supply {
    bool operator==(const Supply&) const = default;
    void WriteTo(internal::Reply& reply) const;

    bool jobs = false;
    uint32_t share = 0;  // Of the first suspect.
    bool isolated = false;
  };

  // What the workers of all kernels want of one kind.
  struct Demand {
    struct Offer {
      Asker asker;
      std::optional<Supply> told;
    };
    struct Pull {
      Asker asker;
      uint32_t slots;
      uint32_t shares_left;
      bool calls_only;
      bool isolated;
    };
    std::vector<Offer> offers;
    std::deque<Pull> pulls;
  };

  // Takes one turn.
  void Run() override;
  void StartOne(Kind& kind);
  Demand& DemandFor(Kind& kind);
  void ServeWorkers(Kind& kind, Demand& demand);
  // Returns false if the pull must wait for a job to be read.
  bool Answer(Kind& kind, Demand& demand, Demand::Pull& pull);

  // The first job of the first tier that is `allowed` and whose first job `fits`, if all that it
  // needs to run is in memory. If not, `loading` is set, and the kind gets another turn when it is.
  template <typename Allowed, typename Fits>
  LiveJob* Next(Kind& kind, Allowed allowed, Fits fits, bool& loading);
  static Supply SupplyOf(const Kind& kind);
  void RecordWait(const LiveJob& job);
  void UpdateOldest(Kind& kind);
  template <typename Predicate>
  void RemoveOffers(Kind& kind, Demand& demand, Predicate gone);

  Context& context_;
  WorkingSet& jobs_;
  Runner& runner_;
  Leases& leases_;
  const Outbox& outbox_;
  internal::List<Kind> turns_;
  absl::node_hash_map<Kind*, Demand> demands_;
  Timer throttle_;
};

}  // namespace gyre
