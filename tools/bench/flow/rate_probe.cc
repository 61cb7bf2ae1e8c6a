// rate_probe JOBS spread|one-partition ADDRESS...: drains a backlog that a rate limit holds back,
// with a worker at each address. It prints the most starts in any one second by the leases' times,
// the same by arrival at the workers, and the starts a second from the first lease to the last.

#include <algorithm>
#include <mutex>
#include <vector>

#include "services/protocol/records.h"
#include "tools/bench/flow/drain.h"
#include "tools/bench/flow/feed.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/probe.h"

namespace gyre::bench {
namespace {

constexpr int64_t kMicrosecondsPerSecond = 1'000'000;
// The first node of a cluster keeps the lowest partitions, so this is not the coordinator's.
constexpr Partition kLonePartition = kPartitionCount - 1;

// Counts on from `number` to an idempotency key that sends its job there.
std::string NextKeyOfLonePartition(uint64_t& number) {
  while (true) {
    std::string key = std::to_string(number++);
    if (Fingerprint(kWorkKind, "", key) % kPartitionCount == kLonePartition) return key;
  }
}

// Both ends of a second count.
double MostInOneSecond(std::vector<int64_t> times_us) {
  std::ranges::sort(times_us);
  ptrdiff_t most = 0;
  for (auto first = times_us.begin(); first != times_us.end(); ++first) {
    most =
        std::max(most, std::ranges::upper_bound(times_us, *first + kMicrosecondsPerSecond) - first);
  }
  return static_cast<double>(most);
}

[[noreturn]] void MeasureRate(int64_t jobs, bool one_partition,
                              const std::vector<std::string>& addresses) {
  Ledger ledger(jobs);
  uint64_t key_number = 0;
  const auto describe = [&](int64_t place) {
    return FedJob{place, "", one_partition ? NextKeyOfLonePartition(key_number) : ""};
  };
  Feed(addresses.front(), jobs, describe, ledger);

  std::mutex mutex;
  std::vector<int64_t> leased_us;
  std::vector<int64_t> arrived_us;
  const auto note = [&](JobId job, uint64_t lease, std::string_view) {
    if (one_partition && PartitionOf(job) != kLonePartition) Die("a job is in another partition");
    const Clock::duration now = Clock::now().time_since_epoch();
    const std::lock_guard lock(mutex);
    // A lease's number is a tick of its kernel: microseconds since 1970.
    leased_us.push_back(static_cast<int64_t>(lease));
    arrived_us.push_back(now / std::chrono::microseconds(1));
  };
  Drain(addresses, jobs, note, ledger);
  ledger.Check(jobs);

  const std::lock_guard lock(mutex);
  const auto [first_us, last_us] = std::ranges::minmax(leased_us);
  const double seconds = static_cast<double>(last_us - first_us) / kMicrosecondsPerSecond;
  PrintAndExit({MostInOneSecond(leased_us), MostInOneSecond(arrived_us),
                static_cast<double>(jobs - 1) / seconds});
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3 || (words[1] != "spread" && words[1] != "one-partition")) {
    gyre::bench::Die("usage: rate_probe JOBS spread|one-partition ADDRESS...");
  }
  gyre::bench::MeasureRate(std::stoll(words[0]), words[1] == "one-partition",
                           {words.begin() + 2, words.end()});
}
