// For tests: four kernels that answer a router as peer.proto says, with no store and no clock.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "kernel/loop.h"
#include "services/blame/occupancy.h"
#include "services/protocol/reports.h"
#include "services/protocol/wire.h"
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
    std::deque<internal::Request> unread;
    std::map<std::string, uint64_t> offers;  // Their numbers, by kind.
    int pulls = 0;
  };

  explicit FakeKernels(Loop& loop) : loop_(loop), router(loop, *this) {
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
    Read(member);
  }

  void Lose(uint64_t member) {
    kernels[member].offers.clear();
    kernels[member].unread.clear();
    router.OnLost(member);
  }

  void Cancel(const std::string& id) {
    Job& job = jobs.at(id);
    job.finished = true;
    job.lease = 0;
    if (job.hold != 0) Answer(ErrorReply(std::exchange(job.hold, 0), Ended()));
  }

  // Finishes the job that this submission became.
  void FinishCall(const internal::Request& submission, const std::string& result) {
    internal::Reply reply = ReplyTo(submission.number(), /*more=*/false);
    reply.mutable_report()->mutable_job()->set_result(result);
    Answer(std::move(reply));
  }

  void Send(uint64_t member, std::string_view request) override {
    if (!Decode(request, kernels[member].unread.emplace_back())) std::abort();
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

  void Answer(internal::Reply reply) { router.OnReply(std::move(reply)); }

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
    const auto offer = kernels[member].offers.find(kind);
    if (offer == kernels[member].offers.end()) return;
    internal::Reply reply = ReplyTo(offer->second, /*more=*/true);
    *reply.mutable_supply() = SupplyOf(member, kind);
    Answer(std::move(reply));
  }
  void Announce(const Job& job) { Announce(job.member, job.kind); }

  Job* Leased(const v1::Lease& lease) {
    const auto job = jobs.find(lease.job());
    const bool good =
        job != jobs.end() && lease.number() != 0 && job->second.lease == lease.number();
    return good ? &job->second : nullptr;
  }

  void Read(uint64_t member) {
    for (Kernel& kernel = kernels[member]; !kernel.blocked && !kernel.unread.empty();) {
      const internal::Request request = std::move(kernel.unread.front());
      kernel.unread.pop_front();
      request.withdraw() ? Withdraw(kernel, request.number()) : Handle(member, request);
    }
  }

  void Withdraw(Kernel& kernel, uint64_t number) {
    const auto matches = [&](const auto& offer) { return offer.second == number; };
    std::erase_if(kernel.offers, matches);
    std::erase_if(calls, [&](const internal::Request& call) { return call.number() == number; });
    for (auto& [id, job] : jobs) {
      if (job.hold == number) job.hold = 0;
    }
  }

  void Handle(uint64_t member, const internal::Request& request) {
    internal::Reply reply = ReplyTo(request.number(), /*more=*/false);
    if (request.has_offer()) {
      kernels[member].offers[request.offer().kind()] = request.number();
      return Announce(member, request.offer().kind());
    }
    if (request.has_pull()) {
      Pull(member, request.pull(), reply);
    } else if (request.has_loss()) {
      losses.push_back(request.loss());
    } else if (request.has_submit()) {
      calls.push_back(request);
      reply.set_more(request.submit().wait());
    } else if (Job* job = Leased(request.has_hold()   ? request.hold()
                                 : request.has_call() ? request.call().lease()
                                                      : request.complete().lease());
               job == nullptr) {
      reply = ErrorReply(request.number(), Ended());
    } else if (request.has_hold()) {
      ++holds;
      job->hold = request.number();
      reply.set_more(true);
      reply.set_share(job->share);
    } else if (request.has_call()) {
      *reply.mutable_submission()->mutable_job() = request.call().job();
    } else {
      Complete(*job, request.complete());
    }
    Answer(std::move(reply));
  }

  void Pull(uint64_t member, const internal::Pull& pull, internal::Reply& reply) {
    ++kernels[member].pulls;
    uint32_t shares_left = pull.suspect() ? Occupancy::kAllShares - pull.shares_taken() : 0;
    for (auto& [id, job] : jobs) {
      if (reply.leased_size() == static_cast<int>(pull.slots())) break;
      if (!IsQueued(job, member, pull.kind())) continue;
      if (job.isolated != pull.isolated() || job.share > shares_left) continue;
      shares_left -= job.share;
      job.lease = ++leases_;
      internal::Leased& leased = *reply.add_leased();
      leased.set_share(job.share);
      if (job.isolated) leased.set_isolate_us(5'000'000);
      leased.set_job(ParseJobId(id).value());
      leased.set_number(job.lease);
      v1::Assignment assignment;
      assignment.mutable_lease()->set_job(id);
      assignment.mutable_lease()->set_number(job.lease);
      assignment.set_kind(job.kind);
      assignment.set_payload(job.payload);
      leased.set_assignment(assignment.SerializeAsString());
    }
    *reply.mutable_supply() = SupplyOf(member, pull.kind());
  }

  void Complete(Job& job, const v1::Outcome& outcome) {
    job.lease = 0;
    job.finished = !outcome.has_hand_back();
    if (job.hold != 0) Answer(ReplyTo(std::exchange(job.hold, 0), /*more=*/false));
    if (job.finished) return;
    ++job.handed_back;
    Announce(job);
  }

  Loop& loop_;
  uint64_t leases_ = 0;

 public:
  Router router;
  std::map<uint64_t, Kernel> kernels;
  std::map<std::string, Job> jobs;       // By id.
  std::vector<internal::Request> calls;  // Submissions that have not been withdrawn.
  std::vector<internal::Loss> losses;
  int holds = 0;
};

}  // namespace gyre
