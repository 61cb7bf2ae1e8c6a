// A node's kernels: which should run, which do, and who owns what. Each event changes a little
// state and calls Reconcile, which takes whatever step is due next. So deaths, scaling, reloads and
// shutdown may overlap in any order.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "gyre/internal/control.pb.h"
#include "kernel/timer.h"
#include "services/metrics/node_metrics.h"
#include "services/supervisor/cluster/membership.h"
#include "services/supervisor/cluster/planner.h"
#include "services/supervisor/fleet/backoff.h"
#include "services/supervisor/fleet/options.h"
#include "services/supervisor/process/kernel_files.h"
#include "services/supervisor/process/kernel_process.h"
#include "services/supervisor/process/stall_log.h"

namespace gyre {

// Why a node cannot accept jobs. Both parts are empty if it can.
struct Unreadiness {
  std::string ToString() const;

  std::string summary;
  std::string detail;
};

// Used on the main thread's loop. Destroying it kills the kernels.
class Fleet {
 public:
  // Must not call back into the fleet, other than Answer.
  using Done = absl::AnyInvocable<void(const absl::Status&)>;

  struct Callbacks {
    // Once: every partition has an owner, or else why a kernel could not start.
    Done on_started;
    // To be answered with Answer, now or later. The kernel is not sent away until then.
    absl::AnyInvocable<void(uint64_t incarnation, const internal::AdminCall&)> on_admin_call;
    absl::AnyInvocable<void(const internal::Plan&)> on_plan;
    // A kernel has begun to take connections.
    Callback on_capacity;
    // After Stop, the last kernel has gone.
    Callback on_stopped;
  };

  // `options` must outlive the fleet. It starts the kernels once the loop runs. `store_lock` is -1
  // for a store that is shared.
  Fleet(Loop& loop, const SupervisorOptions& options, int store_lock,
        std::shared_ptr<const KernelFiles> files, Callbacks callbacks);

  // For a shared store, before the loop runs. Other nodes will connect to `address`.
  void JoinCluster(std::string address);

  // `done` is told when that many kernels own their shares, or why they will not.
  void Scale(uint32_t kernels, Done done);
  // `done` is told when every kernel runs `files` or newer ones, or why a new one could not start.
  void Reload(std::shared_ptr<const KernelFiles> files, Done done);
  // Running jobs get --drain to finish.
  void Stop();
  void KillAll();
  // For the kernels that run, and those to come.
  void SetSecrets(const internal::Secrets& secrets);
  const internal::Secrets& secrets() const { return secrets_.secrets(); }

  // Gives a copy of `socket` to the next healthy kernel or, failing that, to a blocked one, which
  // can still answer Admin calls. Returns false if no kernel took it, as in an outage.
  bool HandOver(const Fd& socket);
  // Gives a link from another node to the kernel that it is meant for, if that is still there.
  void HandOverLink(uint64_t incarnation, Fd socket);
  void Answer(uint64_t incarnation, const internal::AdminAnswer& answer);

  // Whether jobs can be accepted.
  bool ready() const;
  Unreadiness WhyNotReady() const;
  // Whether no kernel can serve and none is to be expected soon, so that nobody should wait.
  bool InOutage() const;
  bool stopping() const { return stopping_; }
  bool store_is_away() const { return membership_ != nullptr && !membership_->connected(); }
  // Whether nothing is starting, dead or changing hands.
  bool Steady() const;
  std::vector<v1::Kernel> Describe() const;
  std::vector<v1::Node> DescribeCluster() const;
  const NodeMetrics& metrics() const { return metrics_; }
  const StallLog& stalls() const { return stalls_; }

 private:
  enum class Stage {
    kStarting,  // Has not said Ready.
    kServing,   // Gets connections and its slot's partitions.
    kRetiring,  // Is giving its partitions up.
    kExiting,   // Has been told to exit, or was killed before it was ready.
  };

  struct Incarnation {
    bool settled() const { return settled_version >= changed_version; }

    uint64_t id = 0;
    uint32_t slot = 0;
    std::unique_ptr<KernelProcess> process;
    std::shared_ptr<const KernelFiles> files;
    Stage stage = Stage::kStarting;
    int64_t stage_began_ns = 0;
    std::string address;
    bool stale = false;  // A reload is to replace it.
    bool secrets_outdated = false;
    bool told_ready = true;  // What its health service says of the node.
    int open_calls = 0;
    // Versions of the plan: the last one sent to it, the last that changed its share, and the last
    // that it has carried out.
    uint64_t sent_version = 0;
    uint64_t changed_version = 0;
    uint64_t settled_version = 0;
  };

  // During a reload it has both kernels; after a death, neither or only the second.
  struct Slot {
    bool usable() const { return serving != nullptr && !failing; }

    Incarnation* serving = nullptr;
    Incarnation* starting = nullptr;
    bool has_served = false;
    uint32_t restarts = 0;
    RestartBackoff backoff;
    int64_t start_at_ns = 0;
    // Until then its partitions wait for its next kernel, and do not go to the others.
    int64_t reserved_until_ns = 0;
    // Its kernels keep dying, so the next gets no clients until it has taken its partitions.
    bool failing = false;
    std::string last_failure;
  };

  // fleet.cc: requests, and the steps of Reconcile.
  void Tick();
  void Reconcile();
  void SendSecrets();
  void EmptySurplusSlots();
  void FillSlots();
  void AdvanceReload();
  void DismissRetired();
  void AnswerWaiters();
  void Retire(Incarnation& kernel);
  void SetStage(Incarnation& kernel, Stage stage);
  size_t Count(Stage stage) const;
  bool AllSettled() const;
  bool IsBlocked(const Incarnation& kernel) const;
  static void Tell(std::vector<Done>& waiters, const absl::Status& outcome);

  // fleet_events.cc: the births and deaths of kernels.
  void StartKernel(uint32_t slot_number);
  void OnMessage(uint64_t id, const internal::ToSupervisor& message);
  void OnReady(Incarnation& kernel, const std::string& address);
  void OnDeath(uint64_t id, const Verdict& verdict, bool clean);
  void OnLost(const Incarnation& kernel, const Verdict& verdict);
  void OnStartFailed(uint32_t slot_number, const std::string& cause, bool stale = false);
  // Sets when the slot may try again, and returns the wait.
  absl::Duration BackOff(Slot& slot, absl::Duration served);
  void CountRestart(Slot& slot, RestartReason reason);

  // fleet_health.cc: whether the node can serve, and why not.
  void NoteFailure(Slot& slot, const std::string& cause);
  void UpdateHealth();

  // fleet_plan.cc: ownership.
  std::set<uint32_t> SlotsToPlace() const;
  std::array<uint64_t, kPartitionCount> Owners() const;
  void UpdatePlan();
  void SendPlan();

  // fleet_cluster.cc: the other nodes.
  void OnRenewed(const internal::ClusterView* news, bool reconnected);
  void OnLapsed();
  internal::NodeReport MakeReport() const;
  void AddOtherNodes(internal::Plan& plan) const;
  bool HasOtherSlots() const;

  // Its top half is the node's id.
  static uint64_t FirstIncarnation();
  uint32_t node() const { return next_incarnation_ >> 32; }

  Loop& loop_;
  const SupervisorOptions& options_;
  const int store_lock_;
  Callbacks callbacks_;
  Timer ticker_;

  // These three are for a shared store.
  std::string address_;
  std::unique_ptr<Membership> membership_;
  internal::ClusterView view_;

  // The newest files that a kernel has come up with, and those that a reload is trying.
  std::shared_ptr<const KernelFiles> files_;
  std::shared_ptr<const KernelFiles> reload_files_;

  std::map<uint64_t, Incarnation> kernels_;
  std::vector<Slot> slots_;  // Never shrinks; those from wanted_ on are to be empty.
  uint32_t wanted_;
  uint64_t next_incarnation_;
  uint32_t next_slot_to_connect_ = 0;
  bool started_ = false;
  bool stopping_ = false;
  std::string last_failure_;  // Of any slot.
  std::vector<Done> scale_waiters_;
  std::vector<Done> reload_waiters_;
  internal::ToKernel secrets_;

  std::set<uint32_t> placed_slots_;
  Placement placement_;
  std::deque<internal::Death> deaths_;
  internal::ToKernel plan_;
  bool plan_outdated_ = false;  // In something other than its owners.

  NodeMetrics metrics_;
  StallLog stalls_;
};

}  // namespace gyre
