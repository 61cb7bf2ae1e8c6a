// The server's side of one Work stream, without the stream: it takes the worker's messages, and
// has its news ready to be written.
//
// Whether a lease is good is for the owner of its job to say. So nothing here is trusted, and
// nothing is lost with it: a lease that nobody holds runs out, and its job is run again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gyre/v1/workers.pb.h"
#include "kernel/timer.h"
#include "services/blame/occupancy.h"
#include "services/gateway/workers/broker.h"
#include "services/gateway/workers/held_leases.h"
#include "services/gateway/workers/note_relay.h"
#include "services/gateway/workers/operations.h"
#include "services/gateway/workers/response_queue.h"

namespace gyre {

// A part of the broker. Outcomes that it has taken are delivered even if it is destroyed.
class Worker final : private Consumer {
 public:
  static constexpr uint32_t kMaxSlots = 10'000;

  // `on_change` is called when NextResponse, wants_input or ending may have changed. It must not
  // call into the worker.
  Worker(Broker& broker, Callback on_change, const SharedCaller& caller = nullptr);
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
  int room() const override;
  Occupancy& occupancy() override { return occupancy_; }
  bool WantsCallsOnly(std::string_view kind) const override { return held_.IsCrowdedBy(kind); }
  void Assign(Leased leased) override;
  void Describe(v1::WorkerStatus& status) const override;

  absl::Status Check(const v1::WorkRequest& batch) const;
  absl::Status TakeHello(const v1::Hello& hello);
  void NoteLag(absl::Duration lag);
  void SetSlots(int slots);
  void Complete(std::vector<Outcome> outcomes);
  void OnReceipts(const absl::StatusOr<Broker::Receipts>& receipts);
  void CountSilence();
  void CountSecondWithoutNews();
  void WakeBroker();
  // After anything that may have made room, news or an end.
  void Changed();
  void Release();

  Broker& broker_;
  Callback on_change_;
  // Tells a receipt whether the worker still exists.
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
  std::string name_;
  // What it has said of itself.
  v1::WorkerStatus about_;
  // These two last from its hello until its end.
  std::unique_ptr<Registration> registration_;
  std::optional<LoopReports::Stream> loop_reports_;
  int slots_ = 0;
  Occupancy occupancy_;
  ResponseQueue responses_;
  HeldLeases held_;
  Operations operations_;
  NoteRelay notes_{broker_, held_};
  size_t completing_bytes_ = 0;  // Of outcomes without a receipt.
  Timer silence_timer_;
  int silent_ticks_ = 0;
  // From its first report of lag on, since those come every second.
  Timer second_timer_;
  int seconds_without_news_ = 0;
  bool paused_ = false;
  std::optional<absl::Status> draining_;
  std::optional<absl::Status> ending_;
};

}  // namespace gyre
