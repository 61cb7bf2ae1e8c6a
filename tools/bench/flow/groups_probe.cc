// groups_probe ADDRESS GROUPS JOBS_EACH BACKLOG: drains a backlog of many groups, of which a limit
// holds every other one. BACKLOG is one of:
//
//   held      only the groups that are to be held, whose jobs run and so use up their bursts
//   together  all groups, each with its jobs side by side
//   rounds    all groups: the first job of each, then the second of each, and so on
//   one       as many jobs as the groups that are not held have, in one group
//
// Once the backlog is in, it prints "filled" and waits for a line of input. Then it prints the jobs
// that it ran, the seconds that they took, and the microseconds that submitting took for each job.

#include <vector>

#include "tools/bench/flow/drain.h"
#include "tools/bench/flow/feed.h"
#include "tools/bench/jobs/load.h"
#include "tools/bench/jobs/probe.h"

namespace gyre::bench {
namespace {

constexpr char kHeldPrefix[] = "held";

struct GroupedBacklog {
  int64_t groups;
  int64_t jobs_each;

  int64_t runnable() const { return groups / 2 * jobs_each; }

  // The jobs that are to run have the lowest numbers.
  FedJob JobOf(int64_t group, int64_t index) const {
    const bool held = group % 2 == 0;
    return {(held ? runnable() : 0) + group / 2 * jobs_each + index,
            (held ? kHeldPrefix : "free") + std::to_string(group / 2)};
  }

  // Returns how many jobs it submitted.
  int64_t Submit(const std::string& address, const std::string& shape, Ledger& ledger) const {
    const auto feed = [&](int64_t jobs, const auto& describe) {
      Feed(address, jobs, describe, ledger);
      return jobs;
    };
    if (shape == "held") {
      return feed(runnable(), [&](int64_t n) {
        return FedJob{n, JobOf(n / jobs_each * 2, 0).group};
      });
    }
    if (shape == "together") {
      return feed(2 * runnable(), [&](int64_t n) { return JobOf(n / jobs_each, n % jobs_each); });
    }
    if (shape == "rounds") {
      return feed(2 * runnable(), [&](int64_t n) { return JobOf(n % groups, n / groups); });
    }
    if (shape == "one") return feed(runnable(), [](int64_t n) { return FedJob{n, "free"}; });
    Die("there is no backlog called " + shape);
  }
};

[[noreturn]] void TimeGroups(const std::string& address, GroupedBacklog backlog,
                             const std::string& shape) {
  Ledger ledger(backlog.runnable());
  const Clock::time_point filling = Clock::now();
  const auto submitted = static_cast<double>(backlog.Submit(address, shape, ledger));
  const double submit_seconds = SecondsSince(filling) / submitted;
  AwaitGo("filled");

  const auto check = [all_run = shape == "held"](JobId, uint64_t, std::string_view group) {
    if (!all_run && group.starts_with(kHeldPrefix)) Die(std::string(group) + " is over its limit");
  };
  const Clock::time_point start = Clock::now();
  Drain(std::vector(kConnections, address), backlog.runnable(), check, ledger);
  const double seconds = SecondsSince(start);
  ledger.Check(backlog.runnable());
  PrintAndExit({static_cast<double>(backlog.runnable()), seconds, 1e6 * submit_seconds});
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  if (argc != 5) {
    gyre::bench::Die("usage: groups_probe ADDRESS GROUPS JOBS_EACH held|together|rounds|one");
  }
  gyre::bench::TimeGroups(argv[1], {std::stoll(argv[2]), std::stoll(argv[3])}, argv[4]);
}
