// Turns workers' free slots into leases.
//
// Slots go to the kernels that have jobs. While none has, they wait at all of them, so that a new
// job is accepted and leased in one commit. Slots that wait at an idle kernel are recalled when
// another has jobs. Workers take turns at a kind, a worker's kinds take turns, and so do kernels,
// unless one has more urgent jobs, or groups that have had less of the slots.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "gyre/v1/admin.pb.h"
#include "services/blame/occupancy.h"
#include "services/gateway/workers/neediest.h"
#include "services/gateway/workers/offers.h"

namespace gyre {

// A worker, as far as pulling goes.
class Consumer {
 public:
  virtual ~Consumer() = default;
  // How many more jobs it can take now. It may be negative.
  virtual int room() const = 0;
  virtual Occupancy& occupancy() = 0;
  // Whether so many of its jobs of a kind wait for calls that it should take only the called ones.
  virtual bool WantsCallsOnly(std::string_view kind) const = 0;
  // It must not leave.
  virtual void Assign(Leased leased) = 0;
  // For a list of workers.
  virtual void Describe(v1::WorkerStatus& status) const = 0;
};

struct Pull;

// What the broker keeps for a worker that has joined. Its link queues it for a turn.
struct Registration : internal::Link {
  int free_slots() const { return consumer->room() - promised_slots; }

  uint64_t id = 0;
  Consumer* consumer = nullptr;
  std::vector<ServedKind*> kinds;
  size_t next_kind = 0;
  std::weak_ptr<Source> last_source;  // Of its last job. That job's key may have another.
  // Those that are in flight and not overdue.
  std::vector<Pull*> pulls;
  std::vector<Pull*> overdue_pulls;
  int promised_slots = 0;
};

// A part of the broker.
class Pulls final : private Runnable {
 public:
  // `hand_back` gets the leases that came too late for their worker.
  Pulls(Service& broker, Router& router, Offers& offers, uint64_t incarnation,
        absl::AnyInvocable<void(std::vector<LeaseKey>)> hand_back);
  ~Pulls() override;

  // Its consumer's room or occupancy may have changed.
  void Wake(Registration& worker);
  void Wake(ServedKind& kind);
  // It is about to be destroyed.
  void Leave(Registration& worker);

  // Whether no lease can be on its way, but from a kernel that is blocked.
  bool idle() const;

 private:
  enum class Want : uint8_t { kAny, kSuspects, kIsolated };

  void Run() override;
  void Serve(ServedKind& kind);
  void Feed(Registration& worker);
  // Returns whether the worker is kept for an isolated job, and so must get no other.
  bool FeedIsolated(Registration& worker);
  void PullWhereJobsAre(Registration& worker);
  // The sources that have jobs for the worker, starting with the one whose turn it is.
  Sources SourcesWithJobs(const ServedKind& kind, const Registration& worker) const;
  void WaitAtIdle(Registration& worker);
  bool CanAsk(const Source& source) const;
  bool HasJobsFor(const Source& source, const Registration& worker) const;

  void Start(Registration& worker, const std::shared_ptr<Source>& source, int slots, Want want);
  // Returns whether any of the worker's waiting pulls was chosen.
  bool Recall(Registration& worker, absl::FunctionRef<bool(const Pull&)> chosen);
  void StartDeadline(Pull& pull);
  void GiveSlotsBack(Pull& pull);
  void OnAnswer(uint64_t ticket, Reply& reply);
  void TakeLeases(const Pull& pull, std::vector<Leased>& leases);

  Service& broker_;
  Router& router_;
  Offers& offers_;
  const uint64_t incarnation_;
  absl::AnyInvocable<void(std::vector<LeaseKey>)> hand_back_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, std::unique_ptr<Pull>> pulls_;
  // How many pulls are overdue, for the members that have any.
  absl::flat_hash_map<uint64_t, size_t> overdue_;
  internal::List<ServedKind> woken_kinds_;
  internal::List<Registration> woken_workers_;
};

}  // namespace gyre
