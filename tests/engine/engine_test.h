// The fixture of the tests that run jobs in an engine's own handlers.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "kernel/sleep.h"
#include "tests/engine/cluster.h"

namespace gyre {

inline constexpr absl::Duration kDay = absl::Hours(24);

class EngineTest : public testing::Test {
 protected:
  EngineTest() {
    cluster_.handlers = {
        {"note", [this](Job& job) { return Note(job); }},
        {"other", [this](Job& job) { return Note(job); }},
        {"fail", [](Job&) -> Task<Result> { co_return absl::UnavailableError("not now"); }},
        {"hang", [this](Job& job) { return Hang(job); }}};
  }

  Task<Result> Note(Job& job) {
    ran_.emplace_back(job.payload());
    if (!job.key().empty()) job.SetState(std::string(job.payload()));
    co_return "noted";
  }

  Task<Result> Hang(Job& job) {
    ran_.emplace_back(job.payload());
    co_await Sleep(kDay);
    co_return "";
  }

  void TurnAWhile() {
    for (int i = 0; i < 200; ++i) cluster_.Turn();
  }

  // Queues jobs while their kinds have no handler, and starts a kernel that has.
  void QueueThenServe(const std::vector<v1::JobSpec>& jobs) {
    auto handlers = std::exchange(cluster_.handlers, {});
    cluster_.Start();
    for (const v1::JobSpec& job : jobs) cluster_.Submit(job);
    cluster_.handlers = std::move(handlers);
    cluster_.Restart();
    cluster_.RunUntil([&] { return ran_.size() == jobs.size(); });
  }

  // Runs a job on each of 20 keys, and lets those jobs leave memory.
  int ActorsReadForARound() {
    for (int key = 0; key < 20; ++key) {
      cluster_.Ask(Submission(JobFor("note", std::to_string(key), "state"), /*wait=*/true));
    }
    bool swept = false;
    Store& store = cluster_.first().store();
    store.Sync([&] { store.AfterLookups([&] { swept = true; }); });
    cluster_.RunUntil([&] { return swept; });
    return cluster_.disk.actors_read.exchange(0);
  }

  std::vector<std::string> ran_;
  Cluster cluster_;
};

}  // namespace gyre
