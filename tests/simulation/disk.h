// The store that a simulation's kernels share: real SQLite files, behind faults and a fence.
//
// SQLite's own fence is the death of a process, which a pause is not. So this puts PostgreSQL's in
// front of it: once a claim has called an incarnation dead, it can write nothing. It adds
// PostgreSQL's inbox too.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "services/store/backend.h"
#include "tests/simulation/inbox_table.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {

struct Disk {
  std::unique_ptr<Backend> Open(uint64_t incarnation);
  // Whether a job is in the tables. While no kernel has them open, nothing is seen there.
  bool Holds(JobId job) const;

  World& world;
  std::string folder;
  bool fenced = true;
  Retention retention;
  std::set<uint64_t> retired;
  // By partition, the last incarnation that claimed it.
  std::array<uint64_t, kPartitionCount> owners{};
  // By incarnation, the real backends that are open.
  std::map<uint64_t, Backend*> backends;
  InboxTable inbox;
  // Called for each commit that is made, even if its kernel never learns so.
  std::vector<std::function<void(std::string_view)>> observers;
};

}  // namespace gyre::simulation
