#include "tests/engine/cluster.h"

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "gtest/gtest.h"
#include "kernel/pool.h"
#include "services/protocol/search_requests.h"

namespace gyre {
namespace {

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::unique_ptr<Backend> real, Disk& disk) : real_(std::move(real)), disk_(disk) {}

  absl::Status Append(uint64_t position, std::string_view commit, uint64_t checkpointed) override {
    ++disk_.appends;
    while (disk_.stuck) std::this_thread::yield();
    if (disk_.full) return absl::InternalError("the disk is full");
    return real_->Append(position, commit, checkpointed);
  }
  absl::StatusOr<BlockRange> Checkpoint(uint64_t position) override {
    while (disk_.checkpoints_stuck) std::this_thread::yield();
    return real_->Checkpoint(position);
  }
  absl::StatusOr<std::vector<PartitionImage>> Claim(const ClaimRequest& request) override {
    return real_->Claim(request);
  }
  absl::Status Release(std::span<const Partition> partitions) override {
    return real_->Release(partitions);
  }
  absl::StatusOr<std::vector<Found>> Find(std::span<const Lookup> lookups, size_t bytes) override {
    for (const Lookup& lookup : lookups) {
      if (std::holds_alternative<ActorLookup>(lookup)) ++disk_.actors_read;
    }
    while (disk_.reads_stuck) std::this_thread::yield();
    return real_->Find(lookups, bytes);
  }
  absl::Status Close() override { return real_->Close(); }

 private:
  const std::unique_ptr<Backend> real_;
  Disk& disk_;
};

}  // namespace

Client::Client(Router& router)
    : requester_(router, router, [this](const Answer& answer) {
        if (answer.aborted) ADD_FAILURE() << answer.head().report().message();
        replies[answer.tag].push_back(answer.head());
        leased.insert(leased.end(), answer.reply.leased.begin(), answer.reply.leased.end());
      }) {}

uint64_t Client::Send(const internal::Request& request) {
  replies.emplace_back();
  requester_.Send(replies.size() - 1, request);
  return replies.size() - 1;
}

void Client::Submit(const v1::JobSpec& job, size_t copies) {
  struct Submission submission;
  const Spec spec(job);
  for (size_t i = 0; i < copies; ++i) {
    submission.jobs.push_back({.tag = replies.size(), .spec = spec});
    replies.emplace_back();
  }
  requester_.Submit(std::move(submission));
}

void Client::SendTo(uint64_t incarnation, const internal::Request& request) {
  replies.emplace_back();
  requester_.SendTo(incarnation, replies.size() - 1, request);
}

Cluster::Cluster()
    : pool_(Pool::Create().value()), loop_(Loop::Create({.pool = pool_.get()}).value()) {
  plan_.set_next_incarnation(uint64_t{1} << 32);
}

Cluster::~Cluster() {
  disk.stuck = disk.checkpoints_stuck = disk.reads_stuck = false;
  pool_->WaitUntilIdle();
  Turn();
  kernels_.clear();
}

uint64_t Cluster::Start() {
  const uint64_t id = plan_.next_incarnation();
  plan_.set_next_incarnation(id + 1);
  TestKernel& kernel = *(kernels_[id] = std::make_unique<TestKernel>());
  const ServiceHost host{*loop_, kernel.stats->services};
  kernel.peers = std::make_unique<Peers>(host, id);
  Engine& engine = *kernel.engine.emplace(
      host, id,
      Surroundings{kernel.peers->router(), *kernel.stats, kernel.kinds, settings,
                   [this] { return clock_stopped_at.value_or(absl::Now()) + clock_offset; }},
      StoreAccess{std::make_unique<FaultyBackend>(store_.Open(id, retention).value(), disk),
                  [&kernel](const absl::Status& error) { kernel.failure = error; }, store_options},
      handlers, [&kernel](uint64_t plan) { kernel.settled = plan; });
  const auto handle = [&engine](std::vector<Request> requests, std::shared_ptr<Replier> replier) {
    engine.Send(&Engine::Handle, std::move(requests), std::move(replier));
  };
  kernel.address =
      kernel.peers->Listen(handle, [&engine] { engine.Send(&Engine::OnDisconnected); }).value();
  Plan();
  return id;
}

void Cluster::Crash(uint64_t incarnation, const std::vector<internal::Suspect>& suspects) {
  kernels_.erase(incarnation);
  internal::Death& death = *plan_.add_deaths();
  death.set_incarnation(incarnation);
  death.set_reason("was crashed by the test");
  death.mutable_suspects()->Assign(suspects.begin(), suspects.end());
  Plan();
}

void Cluster::Retire(uint64_t incarnation) {
  Plan(/*without=*/incarnation);
  EXPECT_EQ(kernel(incarnation).store().Close(), absl::OkStatus());
  kernels_.erase(incarnation);
  Plan();
}

void Cluster::Restart() {
  kernels_.clear();
  Start();
}

void Cluster::Plan(uint64_t without) {
  plan_.set_version(plan_.version() + 1);
  plan_.clear_members();
  std::vector<uint64_t> owners;
  for (const auto& [id, kernel] : kernels_) {
    internal::Member& member = *plan_.add_members();
    member.set_incarnation(id);
    member.set_address(kernel->address);
    if (id != without) owners.push_back(id);
  }
  plan_.clear_owners();
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    plan_.add_owners(owners.empty() ? 0 : owners[partition % owners.size()]);
  }
  for (const auto& [id, kernel] : kernels_) {
    kernel->peers->SetPlan(plan_);
    (*kernel->engine)->Send(&Engine::SetPlan, std::make_shared<const internal::Plan>(plan_));
  }
  for (const auto& entry : kernels_) {
    RunUntil([&] { return entry.second->settled == plan_.version(); });
  }
}

std::vector<uint64_t> Cluster::incarnations() const {
  std::vector<uint64_t> ids;
  ids.reserve(kernels_.size());
  for (const auto& [id, kernel] : kernels_) ids.push_back(id);
  return ids;
}

int64_t Cluster::Sum(const std::string& kind, Stat KindStats::*stat) {
  int64_t sum = 0;
  for (const auto& [id, kernel] : kernels_) sum += (kernel->kinds.StatsFor(kind).*stat).Get();
  return sum;
}

void Cluster::RunUntil(const std::function<bool()>& condition) {
  Timer poll(*loop_);
  poll.StartInterval(absl::Milliseconds(5), [] {});
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (!condition()) {
    loop_->Run(RunMode::kOnce);
    if (absl::Now() < deadline) continue;
    for (const auto& [id, kernel] : kernels_) {
      std::fprintf(stderr, "a kernel's status: %s\n", kernel->failure.ToString().c_str());
    }
    std::fputs("a condition did not come true within a minute\n", stderr);
    std::abort();
  }
}

internal::Reply Cluster::Ask(const internal::Request& request) {
  Client client(router());
  client.Send(request);
  RunUntil([&] { return client.idle(); });
  return client.replies.at(0).back();
}

v1::Job Cluster::Submit(const v1::JobSpec& job) {
  const v1::Report report = Ask(Submission(job)).report();
  EXPECT_EQ(report.message(), "");
  return report.job();
}

void Cluster::SubmitCopies(const v1::JobSpec& job, size_t copies) {
  Client client(router());
  client.Submit(job, copies);
  RunUntil([&] { return client.idle(); });
}

std::vector<Leased> Cluster::Pull(const internal::Request& pull) {
  Client client(router());
  client.SendTo(kernels_.begin()->first, pull);
  RunUntil([&] { return client.idle(); });
  return client.leased;
}

v1::Job Cluster::Get(const std::string& id) {
  internal::Request request;
  request.set_get(ParseJobId(id).value());
  return Ask(request).report().job();
}

v1::Job Cluster::Wait(const std::string& id) {
  internal::Request request;
  request.set_wait(ParseJobId(id).value());
  return Ask(request).report().job();
}

v1::Report Cluster::Cancel(const std::string& id) {
  internal::Request request;
  request.set_cancel(ParseJobId(id).value());
  return Ask(request).report();
}

v1::Report Cluster::Retry(const std::string& id) {
  internal::Request request;
  request.set_retry(ParseJobId(id).value());
  return Ask(request).report();
}

std::string Cluster::State(const std::string& kind, const std::string& key) {
  internal::Request request;
  request.mutable_state()->set_kind(kind);
  request.mutable_state()->set_key(key);
  return Ask(request).actor().state();
}

std::vector<v1::Job> Cluster::List(v1::ListRequest filter) {
  std::vector<v1::Job> jobs;
  do {
    const v1::FindJobsResponse page = Ask(SearchOf(filter).value()).jobs();
    jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
    filter.set_page_token(page.next_page_token());
  } while (!filter.page_token().empty());
  return jobs;
}

v1::JobSpec JobFor(const std::string& kind, const std::string& key, const std::string& payload) {
  v1::JobSpec job;
  job.set_kind(kind);
  job.set_key(key);
  job.set_payload(payload);
  return job;
}

internal::Request Submission(const v1::JobSpec& job, bool wait) {
  internal::Request request;
  *request.mutable_submit()->mutable_job() = job;
  request.mutable_submit()->set_wait(wait);
  return request;
}

internal::Request PullOf(const std::string& kind, uint32_t slots, uint64_t ticket) {
  internal::Request request;
  request.mutable_pull()->set_kind(kind);
  request.mutable_pull()->set_slots(slots);
  request.mutable_pull()->set_ticket(ticket);
  return request;
}

}  // namespace gyre
