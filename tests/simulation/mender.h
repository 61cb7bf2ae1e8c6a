// Submits jobs that always fail, searches for them a page at a time, and retries them in bulk.
#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "tests/simulation/workload.h"

namespace gyre::simulation {

inline constexpr const char* kBrokenKind = "broken";

// For the runs in which all partitions have owners, and failed jobs are kept.
class Mender final : public Workload {
 public:
  using Workload::Workload;

  void Check(const History::Ask& ask) override;

 private:
  void Act() override;
  void Submit();
  void SearchFrom(const std::string& page_token);
  void RetryFrom(const std::string& page_token);

  std::set<std::string> accepted_;
  // By the search that is under way.
  std::set<std::string> found_;
};

}  // namespace gyre::simulation
