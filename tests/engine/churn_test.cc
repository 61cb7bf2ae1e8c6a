// Seeded traffic through kernels that crash, join and leave, with so little cache that most jobs go
// to disk and come back.

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "kernel/sleep.h"
#include "tests/engine/cluster.h"

namespace gyre {
namespace {

// Its state lists the payloads that it has had. Some grow past what is read unasked.
Task<Result> Append(Job& job) {
  job.SetState(absl::StrCat(std::string(job.state()), std::string(job.payload()), "\n"));
  co_return "";
}

// Appends, and passes the payload on. A failed first attempt must leave no trace.
Task<Result> Relay(Job& job) {
  job.Send({.kind = "log", .key = job.key(), .payload = job.payload()});
  Result result = co_await Append(job);
  if (job.payload().find('3') != std::string::npos) co_await Sleep(absl::Milliseconds(1));
  if (job.payload().find('7') != std::string::npos && job.attempt() == 1) {
    co_return RetryAfter(absl::Milliseconds(2), "once more");
  }
  co_return result;
}

class ChurnTest : public testing::TestWithParam<int> {
 protected:
  size_t Below(size_t limit) { return random_() % limit; }

  void Disturb() {
    const std::vector<uint64_t> kernels = cluster_.incarnations();
    const uint64_t victim = kernels[Below(kernels.size())];
    // While no kernel has the handlers, a backlog builds up.
    cluster_.handlers = Below(3) == 0 ? std::vector<Handler>() : handlers_;
    if (kernels.size() == 1) {
      Below(2) == 0 ? cluster_.Restart() : static_cast<void>(cluster_.Start());
    } else {
      Below(2) == 0 ? cluster_.Crash(victim) : cluster_.Retire(victim);
      if (Below(2) == 0) cluster_.Start();
    }
  }

  void SubmitBatch() {
    Client client(cluster_.router());
    for (size_t count = Below(120); count > 0; --count) {
      const std::string key = absl::StrCat(Below(2) == 0 ? Below(2) : Below(30));
      v1::JobSpec job = JobFor("relay", key, absl::StrCat("payload-number-", submitted_++));
      job.set_priority(static_cast<int>(Below(3)) - 1);
      if (Below(2) == 0) job.set_idempotency_key(job.payload());
      client.Send(Submission(job));
      sent_[key].push_back(job.payload());
      if (!job.idempotency_key().empty() && Below(4) == 0) resubmittable_.push_back(job);
    }
    cluster_.RunUntil([&] { return client.idle(); });
    for (const auto& replies : client.replies) ids_.push_back(replies.at(0).report().job().id());
  }

  void CancelSome() {
    for (int i = 0; i < 4 && !ids_.empty(); ++i) {
      const std::string& id = ids_[ids_.size() - 1 - Below(std::min<size_t>(ids_.size(), 200))];
      if (cluster_.Cancel(id).code() == 0) cancelled_.insert(cluster_.Get(id).payload());
    }
  }

  int64_t Unfinished(const std::string& kind) {
    int64_t jobs = 0;
    for (const auto stat :
         {&KindStats::blocked, &KindStats::queued, &KindStats::running, &KindStats::retrying}) {
      jobs += cluster_.Sum(kind, stat);
    }
    return jobs;
  }

  const std::vector<Handler> handlers_ = {{"relay", Relay, 8}, {"log", Append}};
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
  Cluster cluster_;
  size_t submitted_ = 0;
  std::map<std::string, std::vector<std::string>> sent_;
  std::vector<std::string> ids_;
  std::set<std::string> cancelled_;
  std::vector<v1::JobSpec> resubmittable_;
};

TEST_P(ChurnTest, EveryEffectHappensOnceAndInOrder) {
  cluster_.settings.cache_bytes = GetParam() % 2 == 0 ? 0 : 64 << 10;
  cluster_.store_options.checkpoint_every = absl::Milliseconds(1 + Below(10));
  cluster_.Start();
  for (int round = 0; round < 10; ++round) {
    SubmitBatch();
    CancelSome();
    Disturb();
  }
  cluster_.handlers = handlers_;
  cluster_.Restart();
  cluster_.Start();
  cluster_.RunUntil([&] { return Unfinished("relay") == 0; });

  for (auto& [name, payloads] : sent_) {
    const std::string key = name;
    std::string expected;
    for (const std::string& payload : payloads) {
      if (!cancelled_.contains(payload)) expected += payload + "\n";
    }
    EXPECT_EQ(cluster_.State("relay", key), expected) << key;
    std::string log;
    cluster_.RunUntil([&] { return (log = cluster_.State("log", key)).size() >= expected.size(); });
    EXPECT_EQ(log, expected) << key;
  }
  for (const v1::JobSpec& job : resubmittable_) {
    EXPECT_TRUE(cluster_.Ask(Submission(job)).report().duplicate());
  }

  v1::ListRequest filter;
  filter.set_kind("relay");
  filter.set_page_size(97);
  std::vector<std::string> listed;
  for (const v1::Job& job : cluster_.List(filter)) listed.push_back(job.id());
  std::ranges::sort(ids_);
  EXPECT_EQ(listed, ids_);

  // The counts that a new kernel reads from disk agree.
  cluster_.Restart();
  EXPECT_EQ(Unfinished("relay") + Unfinished("log"), 0);
  EXPECT_EQ(cluster_.Sum("relay", &KindStats::cancelled_kept), cancelled_.size());
}

INSTANTIATE_TEST_SUITE_P(Seeds, ChurnTest, testing::Range(0, 6));

}  // namespace
}  // namespace gyre
