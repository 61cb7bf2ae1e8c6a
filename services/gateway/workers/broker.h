// Gets jobs from every kernel for the workers that are connected to this one.
//
// For each kind that a worker serves, an offer stands at every kernel, which says when it has such
// jobs. Only then is a worker's free slot promised to that kernel, and only for one round trip, so
// no slot is stranded where there is nothing to do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/internal/peer.pb.h"
#include "kernel/loop.h"
#include "services/blame/blame.h"
#include "services/blame/occupancy.h"
#include "services/gateway/workers/errand.h"
#include "services/metrics/kind_registry.h"
#include "services/protocol/lease_key.h"
#include "services/routing/router.h"

namespace gyre {

struct WorkerTerms {
  size_t max_payload_bytes = size_t{1} << 20;
  // How long a worker may be silent; zero for the default.
  absl::Duration timeout;
  // Those that the kernel has a handler for.
  absl::flat_hash_set<std::string> handled_kinds;
  absl::Duration isolation = kFirstIsolation;
};

// Used on the loop's thread. It must outlive its workers, and not its router or registry.
class Broker final : private Runnable {
 public:
  // A worker, as far as pulling goes.
  class Taker {
   public:
    virtual ~Taker() = default;
    // How many more jobs it can take now. It may be negative.
    virtual int room() const = 0;
    virtual Occupancy& occupancy() = 0;
    // Whether so many of its jobs wait for calls that it should take only the called ones.
    virtual bool wants_calls_only() const = 0;
    // Must not call Leave.
    virtual void Assign(const internal::Leased& leased) = 0;
  };

  using SeatId = uint64_t;

  Broker(Loop& loop, Router& router, KindRegistry& registry, WorkerTerms terms);
  ~Broker() override;

  Loop& loop() const { return loop_; }
  Router& router() const { return router_; }
  const WorkerTerms& terms() const { return terms_; }

  // Fails, with the reason, unless a worker may serve all of these kinds.
  absl::StatusOr<SeatId> Join(Taker& taker, std::vector<std::string> kinds);
  void Leave(SeatId id);
  // For the metrics.
  void SetSlots(SeatId id, int slots);
  // The taker may have more room than it had, or its occupancy has changed.
  void Wake(SeatId id);

  // Each goes on whatever becomes of the worker. Complete may change the outcomes, and `then` hears
  // of each by its index; but after an UNAVAILABLE, of none.
  using Completed = absl::AnyInvocable<void(size_t index, const v1::Report&)>;
  void Complete(std::span<v1::Outcome* const> outcomes, Completed then);
  void HandBack(const v1::Lease& lease);
  void ReportLosses(std::span<const internal::Loss> losses);

  // Whether the kernel could exit without dropping an outcome, or leases that are on their way.
  bool idle() const;

 private:
  struct Source;
  struct Kind;
  struct Seat;
  struct Pull;

  absl::Status Check(const std::vector<std::string>& kinds) const;
  void FollowMembers(Kind& kind);
  void Offer(Source& source);
  void OnOfferReply(Source& source, const internal::Reply& reply, bool last);
  void SetSupply(Source& source, const internal::Supply& supply);
  void Wake(Kind& kind);
  // It lasts until that many requests have had their replies.
  Errand& StartErrand(size_t requests, Completed then);

  void Run() override;
  bool CanAsk(const Source& source) const;
  // For the seat, or if that is null for any.
  bool CanPull(const Source& source, const Seat* seat) const;
  int CountSources(const Kind& kind, const Seat* seat) const;
  Source* NextSource(Kind& kind, const Seat& seat) const;
  Source* IsolatedSource(Kind& kind) const;
  void Feed(Seat& seat);
  // Returns whether the seat is kept for an isolated job, and so must get no other.
  bool FeedIsolated(Seat& seat);
  void StartPull(Seat& seat, Source& source, int slots, bool isolated);
  void OnPullOverdue(Pull& pull);
  void OnPullReply(uint64_t id, internal::Reply& reply);
  void AfterPull(Source& source, uint64_t id, const internal::Reply& reply, const Pull& pull);
  void GiveSlotsBack(const Pull& pull);
  Seat* FindSeat(SeatId id) const;

  Loop& loop_;
  Router& router_;
  KindRegistry& registry_;
  WorkerTerms terms_;

  uint64_t next_id_ = 1;
  absl::flat_hash_map<std::string, std::unique_ptr<Kind>> kinds_;
  absl::flat_hash_map<SeatId, std::unique_ptr<Seat>> seats_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Pull>> pulls_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Errand>> completions_;
  // How many pulls are overdue, for the members that have any.
  absl::flat_hash_map<uint64_t, size_t> overdue_;
  internal::List<Kind> woken_kinds_;
  internal::List<Seat> woken_seats_;
};

}  // namespace gyre
