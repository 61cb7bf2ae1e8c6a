// Schedules that are due each minute, and are put again, deleted and put back as the clocks leap.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/workload.h"

namespace gyre::simulation {

// Its schedule skips overlaps, and its job does not end until the world is calm.
inline constexpr const char* kLingeringKind = "lingering";

class Schedules final : public Workload {
 public:
  Schedules(Cluster& cluster, Disk& disk);

  Task<Result> Linger(Job& job);
  void Check(const History::Ask& ask) override;

 private:
  struct Seen {
    v1::Schedule schedule;
    // As the disk has it, unless it has been deleted.
    std::optional<absl::Time> next;
    // How often the disk has seen that move on.
    size_t times_due = 0;
  };

  void Act() override;
  void Add(v1::Schedule schedule);
  void OnStored(const v1::Schedule& stored);

  std::vector<Seen> all_;
  std::string lingering_job_;
};

}  // namespace gyre::simulation
