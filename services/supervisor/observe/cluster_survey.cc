#include "services/supervisor/observe/cluster_survey.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "kernel/future.h"
#include "services/common/node.h"
#include "services/protocol/times.h"
#include "services/protocol/wire.h"
#include "services/routing/requester.h"
#include "services/supervisor/observe/cluster_totals.h"

namespace gyre {
namespace {

constexpr absl::Duration kWaitForAnswers = absl::Seconds(1);
constexpr size_t kMaxUnderWay = 64;
// A kernel whose loop is blocked cannot answer for its node.
constexpr size_t kKernelsAskedPerNode = 3;
constexpr int kMaxStalls = 100;
// Under the 4 MiB that a gRPC client takes by default.
constexpr size_t kMaxWorkersBytes = size_t{3} << 20;

// A blocked Node.js worker has a second stream, without slots, that reports its lag.
void MergeSecondStreams(std::vector<v1::WorkerStatus>& workers) {
  std::ranges::sort(workers, [](const v1::WorkerStatus& a, const v1::WorkerStatus& b) {
    return std::forward_as_tuple(a.name(), a.host(), b.slots()) <
           std::forward_as_tuple(b.name(), b.host(), a.slots());
  });
  std::vector<v1::WorkerStatus> merged;
  for (v1::WorkerStatus& worker : workers) {
    v1::WorkerStatus* first = merged.empty() ? nullptr : &merged.back();
    if (first == nullptr || worker.slots() > 0 || worker.host().empty() ||
        first->name() != worker.name() || first->host() != worker.host()) {
      merged.push_back(std::move(worker));
    } else if (ToDuration(worker.lag()) > ToDuration(first->lag())) {
      *first->mutable_lag() = worker.lag();
    }
  }
  workers = std::move(merged);
}

}  // namespace

Task<v1::StatusResponse> ClusterSurvey::Status(v1::StatusResponse own) {
  Task<Answers> request = Ask(internal::INSPECTION_STATUS, OtherNodes());
  Answers answers = co_await std::move(request);
  std::map<std::string, v1::StatusResponse> others;
  for (auto& [id, answer] : answers) others[AddressOf(id)] = std::move(*answer.mutable_status());

  const v1::StatusResponse self = own;
  ClusterTotals totals;
  totals.Add(self);
  for (v1::Node& node : *own.mutable_nodes()) {
    if (node.self()) {
      *node.mutable_status() = self;
    } else if (auto other = others.extract(node.address())) {
      totals.Add(other.mapped());
      *node.mutable_status() = std::move(other.mapped());
    }
    if (node.has_status()) node.mutable_status()->clear_nodes();
  }
  *own.mutable_cluster() = totals.Sum();
  if (node_.store_is_away()) own.mutable_cluster()->set_incomplete(true);
  co_return own;
}

Task<v1::ListStallsResponse> ClusterSurvey::Stalls(v1::ListStallsResponse own) {
  const Targets others = OtherNodes();
  Task<Answers> request = Ask(internal::INSPECTION_STALLS, others);
  Answers answers = co_await std::move(request);
  own.set_incomplete(answers.size() < others.size() || node_.store_is_away());
  auto& stalls = *own.mutable_stalls();
  for (auto& [id, answer] : answers) {
    for (v1::Stall& stall : *answer.mutable_list_stalls()->mutable_stalls()) {
      stall.set_node(AddressOf(id));
      *stalls.Add() = std::move(stall);
    }
  }
  const auto by_start = [](const v1::Stall& stall) { return ToDuration(stall.started()); };
  const auto by_worth = [&by_start](const v1::Stall& stall) {
    return std::pair(stall.ongoing(), by_start(stall));
  };
  std::ranges::stable_sort(stalls, {}, by_worth);
  stalls.DeleteSubrange(0, std::max(stalls.size() - kMaxStalls, 0));
  std::ranges::stable_sort(stalls, {}, by_start);
  co_return own;
}

Task<v1::ListWorkersResponse> ClusterSurvey::Workers() {
  Targets kernels;
  for (const uint64_t member : router_.members()) kernels[member] = {member};
  Task<Answers> request = Ask(internal::INSPECTION_WORKERS, kernels);
  Answers answers = co_await std::move(request);

  v1::ListWorkersResponse list;
  list.set_incomplete(answers.size() < kernels.size() || kernels.empty() || node_.store_is_away());
  std::vector<v1::WorkerStatus> workers;
  for (auto& [member, answer] : answers) {
    const std::string address = AddressOf(NodeOf(member));
    for (v1::WorkerStatus& worker : *answer.mutable_list_workers()->mutable_workers()) {
      worker.set_node(address);
      workers.push_back(std::move(worker));
    }
  }
  MergeSecondStreams(workers);
  size_t bytes = 0;
  for (v1::WorkerStatus& worker : workers) {
    bytes += worker.ByteSizeLong();
    if (bytes <= kMaxWorkersBytes) *list.add_workers() = std::move(worker);
  }
  if (bytes > kMaxWorkersBytes) list.set_incomplete(true);
  co_return list;
}

Task<ClusterSurvey::Answers> ClusterSurvey::Ask(internal::Inspection inspection, Targets targets) {
  Answers answers;
  if (under_way_ >= kMaxUnderWay) co_return answers;
  ++under_way_;
  const absl::Cleanup leave = [this] { --under_way_; };

  Future<absl::Status> over;
  Resolver<absl::Status> end = over.resolver();
  Requester requester(router_, router_, [&](const Answer& answer) {
    internal::AdminAnswer decoded;
    const std::string& encoded = answer.head().admin_answer();
    if (!encoded.empty() && Decode(encoded, decoded) && decoded.code() == 0) {
      answers.try_emplace(answer.tag, std::move(decoded));
    }
    if (answers.size() == targets.size() || requester.idle()) end(absl::OkStatus());
  });
  internal::Request request;
  request.set_inspect(inspection);
  for (const auto& [name, kernels] : targets) {
    for (const uint64_t kernel : kernels) {
      if (!router_.IsBlocked(kernel)) requester.SendTo(kernel, name, request);
    }
  }
  if (requester.idle()) co_return answers;
  Timer timeout(router_.loop());
  timeout.Start(kWaitForAnswers, [&end] { end(absl::OkStatus()); });
  (co_await over).IgnoreError();
  co_return answers;
}

ClusterSurvey::Targets ClusterSurvey::OtherNodes() const {
  Targets nodes;
  for (const internal::NodeReport& other : node_.view().nodes()) {
    if (other.id() == node_.id()) continue;
    std::ranges::sample(other.ready(), std::back_inserter(nodes[other.id()]), kKernelsAskedPerNode,
                        absl::BitGen());
  }
  return nodes;
}

std::string ClusterSurvey::AddressOf(uint32_t node) const {
  const auto& nodes = node_.view().nodes();
  const auto found = std::ranges::find(nodes, node, &internal::NodeReport::id);
  return found == nodes.end() ? "" : found->address();
}

}  // namespace gyre
