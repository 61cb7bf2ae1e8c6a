// Gets an isolated job its kernel to itself or, if its deaths take the supervisor too, every kernel
// of the node: otherwise a job that ran on another could be the cause. vacancy.h is the other side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "kernel/timer.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

// Serves one job at a time, on the loop's thread.
class Isolation {
 public:
  // `on_ready` is called when it is worth asking IsReadyFor again. `on_end` is called when a job
  // that has begun ceases to be alone; whatever it commits is durable before another starts.
  Isolation(Context& context, Callback on_ready, Callback on_end);

  // If not, it works towards that. `incarnation` is this kernel.
  bool IsReadyFor(const LiveJob& job, uint64_t incarnation);
  // The job that it is ready for starts.
  void Begin();
  bool begun() const { return stage_ == Stage::kBegun; }
  // Does nothing if it is already ending.
  void End();

 private:
  enum class Stage { kIdle, kAsking, kReady, kBegun, kResting };

  // Sorted.
  std::vector<uint64_t> Kernels() const;
  void Ask(absl::Duration limit);
  void OnReply(bool last);
  // How long to leave the kernels to other jobs, after the stage that has just ended.
  absl::Duration RestAfter(Stage stage);

  Context& context_;
  Callback on_ready_;
  Callback on_end_;
  Stage stage_ = Stage::kIdle;
  JobId job_ = 0;
  uint64_t incarnation_ = 0;
  bool whole_node_ = false;
  std::vector<uint64_t> asked_;
  int64_t asked_ns_ = 0;
  size_t replies_missing_ = 0;
  std::optional<Requester> requester_;
  Timer timer_;
  // Both grow while it fails.
  absl::Duration patience_;
  absl::Duration rest_;
  // Seeded by the clock that the engine is handed, so that a simulation repeats.
  std::mt19937_64 random_{context_.NowUs()};
};

}  // namespace gyre
