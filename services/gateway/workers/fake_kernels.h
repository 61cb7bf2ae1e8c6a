// For tests: four kernels that answer a router as peer.proto says, with no store and no clock.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "kernel/loop.h"
#include "services/blame/occupancy.h"
#include "services/protocol/reports.h"
#include "services/routing/router.h"

namespace gyre {

// Member m, from 1 to 4, owns the partitions p with p % 4 == m - 1.
class FakeKernels final : public Transport {
 public:
  struct Job {
    std::string kind;
    std::string payload;
    uint32_t share = 0;
    bool isolated = false;
    uint64_t member = 0;
    uint64_t lease = 0;  // 0 while it is queued or finished.
    uint64_t hold = 0;   // The number of the request that stands.
    bool finished = false;
    int handed_back = 0;
  };

  struct Kernel {
    bool blocked = false;
    // It claims to have jobs of every kind.
    bool crying_wolf = false;
    std::deque<Request> unread;
    std::deque<std::pair<uint64_t, internal::Pull>> waiting;  // With their numbers.
    std::map<std::string, uint64_t> offers;                   // Their numbers, by kind.
    int pulls = 0;
  };

  // The job that a worker has called.
  struct Call {
    uint64_t number;
  };

  explicit FakeKernels(const ServiceHost& host) : loop_(host.loop), service_(host, *this) {
    router.SetMembers({1, 2, 3, 4});
    SetOwners(true);
  }

  void SetOwners(bool any) {
    std::array<uint64_t, kPartitionCount> owners{};
    for (size_t i = 0; any && i < owners.size(); ++i) owners[i] = i % 4 + 1;
    router.SetOwners(owners, /*stopping=*/false);
  }

  std::string Add(uint64_t member, Job job) {
    std::string id = FormatJobId(MakeJobId(jobs.size() + 1, member - 1));
    job.member = member;
    Announce(jobs[id] = std::move(job));
    return id;
  }

  void Unblock(uint64_t member) {
    kernels[member].blocked = false;
    ServeWaiting(member);
    Read(member);
  }

  void Lose(uint64_t member) {
    kernels[member].offers.clear();
    kernels[member].unread.clear();
    kernels[member].waiting.clear();
    router.OnLost(member);
  }

  void Cancel(const std::string& id) {
    Job& job = jobs.at(id);
    job.finished = true;
    job.lease = 0;
    if (job.hold != 0) Answer(ErrorReply(std::exchange(job.hold, 0), Ended()));
  }

  // Finishes the job that was called.
  void FinishCall(Call call, const std::string& result) {
    internal::Reply reply = ReplyTo(call.number, /*more=*/false);
    reply.mutable_report()->mutable_job()->set_result(result);
    Answer(std::move(reply));
  }

  void Send(uint64_t member, std::vector<Request> requests) override {
    for (Request& request : requests) kernels[member].unread.push_back(std::move(request));
    loop_.SetImmediate([this, member] { Read(member); });
  }

 private:
  static absl::Status Ended() { return absl::AbortedError("the lease has ended"); }

  static internal::Reply ReplyTo(uint64_t number, bool more) {
    internal::Reply reply;
    reply.set_number(number);
    reply.set_more(more);
    return reply;
  }

  void Answer(internal::Reply head, std::vector<Leased> leased = {}) {
    router.OnReplies({{.head = std::move(head), .leased = std::move(leased)}});
  }

  static bool IsQueued(const Job& job, uint64_t member, const std::string& kind) {
    return job.member == member && job.kind == kind && job.lease == 0 && !job.finished;
  }

  internal::Supply SupplyOf(uint64_t member, const std::string& kind) {
    internal::Supply supply;
    supply.set_jobs(kernels[member].crying_wolf);
    for (const auto& [id, job] : jobs) {
      if (!IsQueued(job, member, kind)) continue;
      if (job.isolated) {
        supply.set_isolated(true);
      } else {
        job.share != 0 ? supply.set_share(job.share) : supply.set_jobs(true);
      }
    }
    return supply;
  }

  void Announce(uint64_t member, const std::string& kind) {
    if (!kernels[member].blocked) ServeWaiting(member);
    const auto offer = kernels[member].offers.find(kind);
    if (offer == kernels[member].offers.end()) return;
    internal::Reply reply = ReplyTo(offer->second, /*more=*/true);
    *reply.mutable_supply() = SupplyOf(member, kind);
    Answer(std::move(reply));
  }
  void Announce(const Job& job) { Announce(job.member, job.kind); }

  Job* Find(const v1::Lease& lease) {
    const auto job = jobs.find(lease.job());
    const bool good =
        job != jobs.end() && lease.number() != 0 && job->second.lease == lease.number();
    return good ? &job->second : nullptr;
  }

  void Read(uint64_t member) {
    for (Kernel& kernel = kernels[member]; !kernel.blocked && !kernel.unread.empty();) {
      const Request request = std::move(kernel.unread.front());
      kernel.unread.pop_front();
      if (request.withdraw) {
        Withdraw(kernel, request.number);
      } else if (const auto* completion = std::get_if<Completion>(request.body.get())) {
        Complete(request.number, *completion);
      } else {
        Handle(member, request.number, std::get<internal::Request>(*request.body));
      }
    }
  }

  void Withdraw(Kernel& kernel, uint64_t number) {
    const auto matches = [&](const auto& offer) { return offer.second == number; };
    std::erase_if(kernel.offers, matches);
    std::erase_if(calls, [&](const Call& call) { return call.number == number; });
    for (auto& [id, job] : jobs) {
      if (job.hold == number) job.hold = 0;
    }
  }

  void Handle(uint64_t member, uint64_t number, const internal::Request& request) {
    Kernel& kernel = kernels[member];
    internal::Reply reply = ReplyTo(number, /*more=*/false);
    if (request.has_offer()) {
      kernel.offers[request.offer().kind()] = number;
      return Announce(member, request.offer().kind());
    }
    if (request.has_pull()) {
      ++kernel.pulls;
      if (!Serve(member, number, request.pull()))
        kernel.waiting.emplace_back(number, request.pull());
      return;
    }
    if (request.has_recall()) {
      std::erase_if(kernel.waiting, [&](const auto& pull) {
        const bool recalled = pull.second.ticket() == request.recall().ticket();
        if (recalled) Answer(ReplyTo(pull.first, /*more=*/false));
        return recalled;
      });
    } else if (request.has_loss()) {
      losses.push_back(request.loss());
    } else if (Job* job = Find(request.has_hold() ? request.hold() : request.call().lease());
               job == nullptr) {
      reply = ErrorReply(number, Ended());
    } else if (request.has_hold()) {
      ++holds;
      job->hold = number;
      reply.set_more(true);
      reply.set_share(job->share);
    } else {
      calls.push_back({number});
      reply.set_more(true);
    }
    Answer(std::move(reply));
  }

  void ServeWaiting(uint64_t member) {
    for (auto& pull : std::exchange(kernels[member].waiting, {})) {
      if (!Serve(member, pull.first, pull.second)) kernels[member].waiting.push_back(pull);
    }
  }

  // Returns false if the pull waits.
  bool Serve(uint64_t member, uint64_t number, const internal::Pull& pull) {
    uint32_t shares_left = pull.suspect() ? Occupancy::kAllShares - pull.shares_taken() : 0;
    std::vector<Leased> leased;
    for (auto& [id, job] : jobs) {
      if (leased.size() == pull.slots() || pull.calls_only()) break;
      if (!IsQueued(job, member, pull.kind())) continue;
      if (job.isolated != pull.isolated() || job.share > shares_left) continue;
      shares_left -= job.share;
      job.lease = ++leases_;
      v1::JobSpec spec;
      spec.set_kind(job.kind);
      spec.set_payload(job.payload);
      leased.push_back({.lease = {ParseJobId(id).value(), job.lease},
                        .share = job.share,
                        .isolate_us = job.isolated ? 5'000'000U : 0,
                        .spec = Spec(spec)});
    }
    if (leased.empty() && pull.ticket() != 0 && !kernels[member].crying_wolf) return false;
    internal::Reply reply = ReplyTo(number, /*more=*/false);
    *reply.mutable_supply() = SupplyOf(member, pull.kind());
    Answer(std::move(reply), std::move(leased));
    return true;
  }

  void Complete(uint64_t number, const Completion& completion) {
    internal::Reply reply = ReplyTo(number, /*more=*/false);
    for (uint32_t index = 0; index < completion.outcomes.size(); ++index) {
      const Outcome& outcome = completion.outcomes[index];
      Job* job = Find(LeaseOf(outcome.lease));
      if (job == nullptr) {
        reply.add_ended(index);
        continue;
      }
      job->lease = 0;
      job->finished = outcome.other == nullptr || !outcome.other->has_hand_back();
      if (job->hold != 0) Answer(ReplyTo(std::exchange(job->hold, 0), /*more=*/false));
      if (job->finished) continue;
      ++job->handed_back;
      Announce(*job);
    }
    Answer(std::move(reply));
  }

  Loop& loop_;
  uint64_t leases_ = 0;
  const Spawned<Router> service_;

 public:
  Router& router = *service_;
  std::map<uint64_t, Kernel> kernels;
  std::map<std::string, Job> jobs;  // By id.
  std::vector<Call> calls;          // Submissions that have not been withdrawn.
  std::vector<internal::Loss> losses;
  int holds = 0;
};

}  // namespace gyre
