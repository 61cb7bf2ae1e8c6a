// The server's side of one Work stream, without the stream: it keeps the worker's leases alive,
// passes its outcomes and calls on, and has its news ready to be written.
//
// Whether a lease is good is for the owner of its job to say. So nothing here is trusted, and
// nothing is lost with it: a lease that nobody holds runs out, and its job is run again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "gyre/v1/workers.pb.h"
#include "kernel/timer.h"
#include "services/blame/occupancy.h"
#include "services/gateway/workers/broker.h"
#include "services/gateway/workers/errand.h"
#include "services/gateway/workers/response_queue.h"

namespace gyre {

// Used on the loop's thread. Outcomes that it has taken are delivered even if it is destroyed.
class Worker final : private Broker::Taker {
 public:
  static constexpr uint32_t kMaxSlots = 10'000;
  // In progress. More are refused, and do not wait: they may be what the others are waiting for.
  static constexpr size_t kMaxCalls = 10'000;

  // `on_change` is called when NextResponse, wants_input or ending may have changed. It must not
  // call into the worker.
  Worker(Broker& broker, Callback on_change);
  ~Worker() override;

  bool wants_input() const;
  // Does nothing after Drain or End.
  void Take(v1::WorkRequest batch);

  // An encoded WorkResponse.
  std::optional<std::string> NextResponse();
  size_t unread_bytes() const { return responses_.bytes(); }
  // While it is paused, it gets no more jobs.
  void SetPaused(bool paused);
  // What the stream ends with, once there is no response left.
  const std::optional<absl::Status>& ending() const { return ending_; }

  // Gives it no more jobs, and ends once the outcomes that it has sent have their receipts.
  void Drain(const absl::Status& status);
  // Does nothing if it has ended.
  void End(const absl::Status& status);

 private:
  struct Call {
    uint32_t number = 0;
    size_t bytes = 0;  // Until its job has been accepted.
    std::optional<Errand> errand;
  };

  // An assignment that the worker has sent no outcome for.
  struct Held {
    Held(LeaseKey lease, Occupancy& occupancy, uint32_t share)
        : lease(std::move(lease)), place(occupancy, share) {}

    const LeaseKey lease;
    Occupancy::Place place;
    bool resumed = false;
    bool revoked = false;
    std::unique_ptr<Errand> hold;
    std::map<uint64_t, Call> calls;
  };

  int room() const override;
  Occupancy& occupancy() override { return occupancy_; }
  bool wants_calls_only() const override { return calls_ >= kMaxCalls / 2; }
  void Assign(const internal::Leased& leased) override;

  absl::Status Check(const v1::WorkRequest& batch) const;
  absl::Status Greet(const v1::Hello& hello);
  void CountSilence();
  // After anything that may have made room, news or an end.
  void Changed();
  void Release();
  void ReportLosses();

  // Null if the worker has it already.
  Held* Admit(const LeaseKey& lease, uint32_t share);
  void Readmit(const v1::Lease& lease);
  void HoldLater(const LeaseKey& key);
  void HoldDue();
  void Hold(Held& held);
  void OnHoldReply(Held& held, const internal::Reply& reply, bool last);
  void Revoke(const v1::Lease& lease, const std::string& reason);

  void TakeOutcomes(google::protobuf::RepeatedPtrField<v1::Outcome>& outcomes);
  void Forget(const LeaseKey& lease);
  void Acknowledge(const LeaseKey& lease, const v1::Report& report);

  void TakeCall(v1::Call call);
  void OnCallReply(Held& held, uint64_t id, internal::Reply& reply, bool last);
  void Answer(const v1::Lease& lease, uint32_t number, v1::Report report);
  void DropCalls(Held& held);

  Broker& broker_;
  Callback on_change_;
  // Tells a receipt whether the worker still exists.
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::string name_;
  std::optional<Broker::SeatId> seat_;  // From its hello until its end.
  int slots_ = 0;

  Occupancy occupancy_;
  absl::node_hash_map<LeaseKey, Held> held_;
  // Leases with no hold, and when each is due for one. Most jobs end before that.
  std::deque<std::pair<int64_t, LeaseKey>> unheld_;
  Timer hold_timer_;

  size_t outcomes_ = 0;  // Without a receipt.
  size_t calls_ = 0;
  uint64_t next_call_ = 0;
  size_t forwarding_bytes_ = 0;  // Of both.

  v1::Receipt receipt_;  // Kept for its memory.
  ResponseQueue responses_;
  Timer silence_timer_;
  int silent_ticks_ = 0;
  bool paused_ = false;
  std::optional<absl::Status> draining_;
  std::optional<absl::Status> ending_;
};

}  // namespace gyre
