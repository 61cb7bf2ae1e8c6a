// The service that workers are connected to. It gets them jobs from every kernel, and takes their
// outcomes back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/v1/admin.pb.h"
#include "services/blame/blame.h"
#include "services/gateway/workers/loop_reports.h"
#include "services/gateway/workers/pulls.h"

namespace gyre {

struct WorkerTerms {
  uint64_t incarnation = 0;  // This kernel.
  size_t max_payload_bytes = size_t{1} << 20;
  // How long a worker may be silent; zero for the default.
  absl::Duration timeout;
  // Those that the kernel has a handler for.
  absl::flat_hash_set<std::string> handled_kinds;
  absl::Duration isolation = kFirstIsolation;
  // How long a callback may hold a worker's own loop before that is a stall.
  absl::Duration stall_after;
};

// Used on the loop's thread. It must outlive its workers, and not its router or registry.
class Broker final : public Service {
 public:
  // What became of some outcomes.
  struct Receipts {
    std::vector<LeaseKey> leases;
    // The indexes of those that had ended. The others' outcomes are on disk.
    std::vector<uint32_t> ended;
    size_t weight = 0;  // By WeightOf.
  };
  // After an error, it is not called again, and nothing is known of the rest.
  using OnReceipts = absl::AnyInvocable<void(absl::StatusOr<Receipts>)>;

  Broker(Birth& birth, Router& router, KindRegistry& registry, WorkerTerms terms,
         LoopReports::Sink loop_sink = nullptr);
  ~Broker() override;

  Router& router() const { return router_; }
  const WorkerTerms& terms() const { return terms_; }
  LoopReports& loop_reports() { return loop_reports_; }

  // Fails, with the reason, unless a worker may serve all of these kinds.
  absl::StatusOr<std::unique_ptr<Registration>> Join(Consumer& consumer,
                                                     std::vector<std::string> kinds, bool workflows,
                                                     const v1::Scope* scope);
  void Leave(std::unique_ptr<Registration> worker);
  // The consumer's room or occupancy may have changed.
  void Wake(Registration& worker) { pulls_.Wake(worker); }

  // Each goes on whatever becomes of the worker.
  void Complete(std::vector<Outcome> outcomes, const std::string& worker, SharedCaller caller,
                OnReceipts then);
  void HandBack(const std::vector<LeaseKey>& leases);
  void ReportLosses(std::span<const internal::Loss> losses, SharedCaller caller);

  // Those that have joined, without their node.
  v1::ListWorkersResponse ListWorkers() const;

  // Whether the kernel could exit without dropping an outcome, or leases that are on their way.
  bool idle() const { return reports_.empty() && pulls_.idle(); }

 private:
  absl::Status Check(const std::vector<std::string>& kinds) const;
  // It lasts until it is idle.
  Requester& NewRequester(OnAnswer on_answer);

  Router& router_;
  KindRegistry& registry_;
  WorkerTerms terms_;
  Offers offers_;
  Pulls pulls_;
  LoopReports loop_reports_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, const Consumer*> consumers_;  // By registration.
  std::map<uint64_t, Requester> reports_;
};

}  // namespace gyre
