#include "services/gateway/workers/broker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"
#include "services/protocol/reports.h"

namespace gyre {
namespace {

constexpr absl::Duration kDefaultTimeout = absl::Seconds(30);
constexpr size_t kMaxKindsPerWorker = KindRegistry::kMaxInUse;

}  // namespace

Broker::Broker(Birth& birth, Router& router, KindRegistry& registry, WorkerTerms terms,
               LoopReports::Sink loop_sink)
    : Service(birth, ServiceId::kBroker),
      router_(router),
      registry_(registry),
      terms_(std::move(terms)),
      offers_(*this, router, registry, [this](ServedKind& kind) { pulls_.Wake(kind); }),
      pulls_(*this, router, offers_, terms_.incarnation,
             [this](const std::vector<LeaseKey>& leases) { HandBack(leases); }),
      loop_reports_(birth.host.loop, std::move(loop_sink)) {
  if (terms_.timeout <= absl::ZeroDuration()) terms_.timeout = kDefaultTimeout;
}

Broker::~Broker() = default;

absl::Status Broker::Check(const std::vector<std::string>& kinds) const {
  if (kinds.empty() || kinds.size() > kMaxKindsPerWorker) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker serves 1 to ", kMaxKindsPerWorker, " kinds, not ", kinds.size()));
  }
  for (const std::string& kind : kinds) {
    if (absl::Status status = CheckNewKind(kind); !status.ok()) return status;
    if (terms_.handled_kinds.contains(kind)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the server has a handler of its own for the kind ", Quoted(kind),
          ": choose another name or, if that is a built-in, start the server with --disable ",
          kind));
    }
  }
  return registry_.CheckRoomForWorker(kinds);
}

absl::StatusOr<std::unique_ptr<Registration>> Broker::Join(Consumer& consumer,
                                                           std::vector<std::string> kinds,
                                                           bool workflows, const v1::Scope* scope) {
  std::ranges::sort(kinds);
  kinds.erase(std::unique(kinds.begin(), kinds.end()), kinds.end());
  for (const std::string& kind : kinds) {
    if (absl::Status status = CheckKindWithin(scope, kind); !status.ok()) return status;
  }
  if (absl::Status status = Check(kinds); !status.ok()) return status;
  auto worker = std::make_unique<Registration>();
  worker->id = ++last_id_;
  worker->consumer = &consumer;
  consumers_[worker->id] = &consumer;
  const std::string group = scope != nullptr ? scope->group() : "";
  for (const std::string& name : kinds) {
    worker->kinds.push_back(&offers_.AddWorker(name, workflows, group, *worker));
  }
  return worker;
}

void Broker::Leave(std::unique_ptr<Registration> worker) {
  consumers_.erase(worker->id);
  pulls_.Leave(*worker);
  for (ServedKind* kind : worker->kinds) {
    // It may have been the one to make room for an isolated job.
    if (kind->with_isolated > 0) pulls_.Wake(*kind);
    offers_.RemoveWorker(*kind, *worker);
  }
}

v1::ListWorkersResponse Broker::ListWorkers() const {
  v1::ListWorkersResponse list;
  for (const auto& [id, consumer] : consumers_) consumer->Describe(*list.add_workers());
  return list;
}

Requester& Broker::NewRequester(OnAnswer on_answer) {
  const uint64_t id = ++last_id_;
  auto take = [this, id, on_answer = std::move(on_answer)](Answer& answer) mutable {
    if (reports_.at(id).idle()) reports_.erase(id);
    on_answer(answer);
  };
  return reports_.try_emplace(id, *this, router_, std::move(take)).first->second;
}

void Broker::Complete(std::vector<Outcome> outcomes, const std::string& worker, SharedCaller caller,
                      OnReceipts then) {
  if (outcomes.empty()) return;
  std::array<uint32_t, kPartitionCount> counts{};
  for (const Outcome& outcome : outcomes) ++counts[PartitionOf(outcome.lease.first)];
  // For each partition that has any, its place in these two plus 1.
  std::array<uint32_t, kPartitionCount> places{};
  std::vector<Completion> completions;
  std::vector<Receipts> receipts;
  for (Outcome& outcome : outcomes) {
    const Partition partition = PartitionOf(outcome.lease.first);
    if (places[partition] == 0) {
      completions.emplace_back().outcomes.reserve(counts[partition]);
      receipts.emplace_back().leases.reserve(counts[partition]);
      places[partition] = completions.size();
    }
    const size_t place = places[partition] - 1;
    receipts[place].leases.push_back(outcome.lease);
    receipts[place].weight += WeightOf(outcome);
    if (outcome.other != nullptr) completions[place].worker = worker;
    completions[place].outcomes.push_back(std::move(outcome));
  }
  Requester& requester = NewRequester(
      [receipts = std::move(receipts), then = std::move(then)](const Answer& answer) mutable {
        const absl::Status status = StatusOf(answer.head().report());
        if (then == nullptr) return;
        if (!status.ok()) return std::exchange(then, nullptr)(status);
        Receipts& some = receipts[answer.tag];
        some.ended.assign(answer.head().ended().begin(), answer.head().ended().end());
        then(std::move(some));
      });
  requester.ActFor(std::move(caller));
  for (size_t i = 0; i < completions.size(); ++i) requester.Complete(i, std::move(completions[i]));
}

void Broker::HandBack(const std::vector<LeaseKey>& leases) {
  const auto hand_back = std::make_shared<v1::Outcome>();
  hand_back->mutable_hand_back();
  std::vector<Outcome> outcomes;
  outcomes.reserve(leases.size());
  for (const LeaseKey& lease : leases) outcomes.push_back({.lease = lease, .other = hand_back});
  Complete(std::move(outcomes), /*worker=*/"", /*caller=*/nullptr, nullptr);
}

void Broker::ReportLosses(std::span<const internal::Loss> losses, SharedCaller caller) {
  if (losses.empty()) return;
  Requester& requester = NewRequester([](const Answer&) {}).ActFor(std::move(caller));
  internal::Request request;
  for (const internal::Loss& loss : losses) {
    *request.mutable_loss() = loss;
    requester.Send(0, request);
  }
}

}  // namespace gyre
