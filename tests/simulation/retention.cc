#include "tests/simulation/retention.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "services/protocol/reports.h"
#include "tests/simulation/keys.h"
#include "tests/simulation/workload.h"

namespace gyre::simulation {
namespace {

constexpr const char* kRepeatedKind = "repeated";
constexpr const char* kRecordKind = "record";

// Submits the same few jobs again and again. Each job that runs sends its id to the record.
class Repeater final : public Workload {
 public:
  Repeater(Cluster& cluster, const Disk& disk, std::string record_key)
      : Workload(cluster), disk_(disk), record_key_(std::move(record_key)) {
    for (int number = 0; Series & series : series_) {
      series.spec.set_kind(kRepeatedKind);
      series.spec.set_payload(absl::StrCat(number++));
      if (world_.OneIn(2)) series.spec.set_key(KeyInUse(world_, kRepeatedKind));
      GiveIdempotencyKey(series.spec, world_.Below(kPartitionsInUse));
    }
  }

  void Check(const History::Ask& ask) override {
    const auto unrecorded = [this](const internal::Reply& reply) {
      std::set<std::string> recorded;
      for (const auto id : absl::StrSplit(reply.actor().state(), ' ', absl::SkipEmpty())) {
        if (!recorded.emplace(id).second) Violation(absl::StrCat(id, " took effect twice"));
      }
      for (const Series& series : series_) {
        for (const std::string& id : series.ids) {
          if (!recorded.contains(id)) return id;
        }
      }
      return std::string();
    };
    const std::string lost = unrecorded(Poll(ask, StateRequest(kRecordKind, record_key_),
                                             [&](const auto& r) { return unrecorded(r).empty(); }));
    if (!lost.empty()) Violation("guarantee 1: " + lost + " never took effect");
  }

 private:
  // The jobs that one idempotency key has given.
  struct Series {
    v1::JobSpec spec;
    std::vector<std::string> ids;
    bool last_is_gone = false;
  };

  void Act() override {
    if (world_.calm) return;
    Series& series = series_[world_.Below(std::ssize(series_))];
    if (!series.ids.empty() && world_.OneIn(3)) {
      const JobId last = ParseJobId(series.ids.back()).value_or(0);
      return Ask(GetRequest(last), [&series](const internal::Reply& reply) {
        series.last_is_gone |= absl::IsNotFound(StatusOf(reply.report()));
      });
    }
    internal::Request request;
    *request.mutable_submit()->mutable_job() = series.spec;
    Ask(request, [this, &series](const internal::Reply& reply) {
      RequireOk(reply, "a repeated job");
      OnAccepted(series, reply.report().job().id());
    });
  }

  void OnAccepted(Series& series, const std::string& id) {
    Trace(absl::StrCat("the repeated job ", series.spec.payload(), " is ", id));
    if (std::ranges::count(series.ids, id) > 0) {
      // A kernel whose clock has stopped may answer with what is past.
      if ((id != series.ids.back() || series.last_is_gone) && !cluster_.clocks_may_stop()) {
        Violation("guarantee 4: " + id + " came back after it expired");
      }
      return;
    }
    // The disk is asked, since a kernel may still have the old one in its cache.
    if (!series.ids.empty() && disk_.Holds(ParseJobId(series.ids.back()).value_or(0))) {
      Violation(
          absl::StrCat("guarantee 4: ", id, " repeats ", series.ids.back(), ", which is kept"));
    }
    series.ids.push_back(id);
    series.last_is_gone = false;
  }

  const Disk& disk_;
  const std::string record_key_;
  std::array<Series, 6> series_;
};

class RetentionRun {
 public:
  RetentionRun(uint64_t seed, const std::string& folder)
      : world_(seed), disk_{.world = world_, .folder = folder} {
    disk_.retention.keep_max = 1 + world_.Below(6);
  }

  void Run() {
    const int64_t calm_ns = world_.now_ns() + 700 * kMs;
    RunUntil([&] { return world_.now_ns() >= calm_ns; });
    cluster_.CalmDown();
    RunUntil([this] { return repeater_.done(); });
    cluster_.CrashAll();
    repeater_.Check([this](const internal::Request& request) { return Ask(request); });
  }

 private:
  Task<Result> Serve(Job& job) {
    // So that some of those that expire have a history.
    if (world_.OneIn(3)) co_await job.Step("step", Nothing());
    job.Send({.kind = kRecordKind, .key = record_key_, .payload = job.id() + " "});
    co_return "";
  }
  static Task<Result> Nothing() { co_return ""; }

  internal::Reply Ask(const internal::Request& request) {
    std::optional<internal::Reply> answer;
    ClientConnection connection(cluster_);
    RunUntil([&] {
      if (connection.Renew()) connection.Ask(request, [&](const auto& reply) { answer = reply; });
      return answer.has_value();
    });
    return *std::move(answer);
  }

  void RunUntil(const std::function<bool()>& condition) {
    for (const int64_t limit_ns = world_.now_ns() + 60'000 * kMs; !condition();) {
      if (world_.now_ns() > limit_ns) Violation("a repeated job was never answered");
      cluster_.Step();
      repeater_.Step();
    }
  }

  World world_;
  Disk disk_;
  const std::string record_key_ = KeyInUse(world_, kRecordKind);
  Cluster cluster_{
      disk_,
      {{kRecordKind, AppendToState}, {kRepeatedKind, [this](Job& job) { return Serve(job); }}},
      /*has_flow_control=*/false};
  Repeater repeater_{cluster_, disk_, record_key_};
};

}  // namespace

void RunWithShortRetention(uint64_t seed, const std::string& folder) {
  Trace("a run with a short retention begins");
  RetentionRun(seed, folder).Run();
}

}  // namespace gyre::simulation
