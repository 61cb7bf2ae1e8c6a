// A workflow that waits for its child, and is cancelled and retried again and again.
#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/keys.h"
#include "tests/simulation/workload.h"

namespace gyre::simulation {

inline constexpr const char* kParentKind = "parent";
// It does not succeed until the world is calm.
inline constexpr const char* kOffspringKind = "offspring";

class Reviver final : public Workload {
 public:
  using Workload::Workload;

  Task<Result> ServeParent(Job& job);
  Task<Result> ServeChild(Job& job);
  bool done() const override { return succeeded_ && idle(); }
  void Check(const History::Ask& ask) override;

 private:
  void Act() override;
  void Submit();
  void OnReport(const v1::Report& report);

  const std::string key_ = KeyInUse(world_, kParentKind);
  const std::string child_key_ = KeyInUse(world_, kOffspringKind);
  JobId id_ = 0;
  // A parent that expires while it is cancelled is replaced.
  uint64_t parents_ = 0;
  bool succeeded_ = false;
};

}  // namespace gyre::simulation
