// A kernel's real store, router, broker, engine and ownership, on a loop of their own that runs
// only when it is told to, with simulated threads and links.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "services/engine/engine.h"
#include "services/gateway/workers/broker.h"
#include "tests/simulation/disk.h"

namespace gyre::simulation {

// Of a kind, in one kernel.
inline constexpr int64_t kMaxBacklog = 48;

class Kernel;
using Kernels = std::map<uint64_t, std::unique_ptr<Kernel>>;

// Destroying it is a crash.
class Kernel final : private Transport {
 public:
  Kernel(Disk& disk, const Kernels& others, uint64_t id, std::vector<Handler> handlers,
         bool expiry);
  ~Kernel() override;

  uint64_t id() const { return id_; }
  Router& router() { return *router_; }
  Broker& broker() { return *broker_; }
  const KindStats& StatsFor(std::string_view kind) const { return kinds_.StatsFor(kind); }
  std::span<const KindStats> listed_kinds() const {
    return {stats_->kinds.data(), stats_->kind_count};
  }

  // Has `work` run on the loop, after the pipe's delay, unless the kernel has died by then.
  static void Post(World& world, Pipe& pipe, const std::shared_ptr<Inbox>& inbox, Callback work);
  std::shared_ptr<Inbox> inbox() { return loop_.inbox(); }

  // How far its loop's clock is ahead of the world's, as if it were on a machine of its own.
  int64_t uptime_ns() const { return uptime_ns_; }

  absl::Time WallClock() const;

  void Turn();
  void SendPlan(const internal::Plan& plan);
  // Breaks one of its links to other kernels, if it has any.
  void CutLink();
  void StallDisk(int64_t time_ns) { threads_["gyre-commit"].HoldUntil(world_.now_ns() + time_ns); }

  // It is to be destroyed.
  bool failed = false;
  int64_t paused_until_ns = 0;
  // Its supervisor renews no lease until then.
  int64_t unrenewed_until_ns = 0;
  absl::Duration clock_offset;
  // By its loop's clock.
  Stat lease_until_ns;

  // The kernel's ends of its clients' and workers' streams.
  std::map<const void*, std::shared_ptr<void>>& guests() { return guests_; }

 private:
  class Link;

  void Send(uint64_t incarnation, std::vector<Request> requests) override;
  void Lose(uint64_t incarnation);
  StoreAccess OpenStore(Disk& disk);
  Settings SettingsForEngine(bool expiry);

  World& world_;
  const Kernels& others_;
  const uint64_t id_;
  const int64_t uptime_ns_ = world_.Below(100'000) * kMs;
  Pipe plans_;
  std::map<std::string, Pipe> threads_;
  std::map<uint64_t, std::shared_ptr<Link>> outgoing_;
  std::vector<std::shared_ptr<Link>> incoming_;

  const std::unique_ptr<KernelStats> stats_ = std::make_unique<KernelStats>();
  KindRegistry kinds_{*stats_};
  Loop loop_;
  // As a real kernel's listener does, it keeps the loop alive.
  Timer anchor_{loop_};
  const ServiceHost host_{loop_, stats_->services};
  const Spawned<Router> router_;
  const Spawned<Broker> broker_;
  const Spawned<Engine> engine_;
  std::map<const void*, std::shared_ptr<void>> guests_;
};

}  // namespace gyre::simulation
