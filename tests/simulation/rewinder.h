// A workflow inside the server that takes two steps and waits, and is rewound to the second.
#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/keys.h"
#include "tests/simulation/workload.h"

namespace gyre::simulation {

inline constexpr const char* kRewoundKind = "rewound";

class Rewinder final : public Workload {
 public:
  using Workload::Workload;

  Task<Result> Serve(Job& job);
  bool done() const override { return ended_; }
  void Check(const History::Ask& ask) override;

 private:
  void Act() override;
  void Rewind();
  void End();
  Task<Result> NextValue();

  const std::string key_ = KeyInUse(world_, kRewoundKind);
  std::string id_;
  // Each run of a step gives the next number.
  uint64_t last_value_ = 0;
  std::string first_step_;
  // A rewind has been answered that was sent when this was the last value.
  uint64_t rewound_after_ = 0;
  int64_t last_rewind_ns_ = 0;
  bool ended_ = false;
};

}  // namespace gyre::simulation
