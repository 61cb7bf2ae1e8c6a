// Knows which kernels have jobs of the kinds that this kernel's workers serve. For each such kind
// an offer stands at every kernel, which says when it has jobs that no pull has taken.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "kernel/timer.h"
#include "services/metrics/kind_registry.h"
#include "services/routing/requester.h"

namespace gyre {

struct Registration;
struct ServedKind;

// One kind at one kernel.
struct Source {
  Source(Loop& loop, ServedKind& kind, uint64_t member) : kind(kind), member(member), pause(loop) {}

  ServedKind& kind;
  const uint64_t member;
  std::optional<Requester> offer;
  // As last heard.
  bool jobs = false;
  uint32_t share = 0;  // Of its first suspect.
  bool isolated = false;
  int priority = 0;
  bool has_less_urgent = false;
  bool grouped = false;
  bool has_newcomer = false;
  int64_t service_us = 0;  // The most that it has said.
  // How much running time its groups have had beyond those of other sources, for their weights.
  int64_t ahead_us = 0;
  // It has had jobs and slots, and given none, as when its store is behind. It then only takes its
  // turn, however needy it is, or it would keep all slots from the others.
  bool stalled = false;
  // While it is active, nothing is asked of the source.
  Timer pause;

  size_t waiting_pulls = 0;
  bool pulling_isolated = false;
};

// Its link queues it for a turn of Pulls.
struct ServedKind : internal::Link {
  ServedKind(Loop& loop, KindRegistry& registry, const std::string& kind, bool workflows,
             std::string group)
      : name(kind),
        workflows(workflows),
        group(std::move(group)),
        stats(registry, kind),
        review(loop) {
    stats.Set(KindUse::kWorkers, true);
  }

  const std::string name;
  // These two are as in an Offer. Workers that differ in them have ServedKinds of their own.
  const bool workflows;
  const std::string group;
  KindRegistry::Ref stats;
  std::map<uint64_t, std::shared_ptr<Source>> sources;  // By member.
  int with_jobs = 0;                                    // How many of them have jobs or suspects.
  int with_isolated = 0;
  int grouped = 0;

  std::deque<Registration*> workers;  // The one whose turn it is comes first.
  uint64_t last_pulled = 0;
  uint64_t emptying = 0;  // The last worker that was being emptied for an isolated job.
  // How many workers may have their pulls recalled in its next turn. It grows while jobs are left,
  // so that one job does not stir a thousand idle workers.
  size_t recalls = 1;
  Timer review;
};

// A part of the broker.
class Offers {
 public:
  // `on_change` is called when a kind's supply has changed.
  Offers(Service& broker, Router& router, KindRegistry& registry,
         absl::AnyInvocable<void(ServedKind&)> on_change);
  ~Offers();

  // A kind is offered for as long as it has a worker.
  ServedKind& AddWorker(const std::string& name, bool workflows, const std::string& group,
                        Registration& worker);
  void RemoveWorker(ServedKind& kind, Registration& worker);

  void SetSupply(Source& source, const internal::Supply& supply);

 private:
  void FollowMembers(ServedKind& kind);
  void Offer(Source& source);
  static void CountService(Source& source, const internal::Supply& supply);

  Service& broker_;
  Router& router_;
  KindRegistry& registry_;
  absl::AnyInvocable<void(ServedKind&)> on_change_;
  absl::flat_hash_map<std::tuple<std::string, bool, std::string>, std::unique_ptr<ServedKind>>
      kinds_;
};

}  // namespace gyre
