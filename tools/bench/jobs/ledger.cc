#include "tools/bench/jobs/ledger.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

namespace gyre::bench {
namespace {

constexpr size_t kPayloadBytes = 100;

// The start of a payload. The rest is a letter that follows from the number.
struct Stamp {
  int64_t number;
  Clock::time_point due;

  char filler() const { return static_cast<char>('a' + number % 26); }
};

Stamp ReadPayload(std::string_view payload) {
  Stamp stamp{};
  if (payload.size() != kPayloadBytes) Die("a payload has changed its size");
  std::memcpy(&stamp, payload.data(), sizeof(stamp));
  if (stamp.number < 0 || stamp.number >= Ledger::kMaxJobs ||
      payload.find_first_not_of(stamp.filler(), sizeof(stamp)) != std::string_view::npos) {
    Die("a payload was damaged");
  }
  return stamp;
}

void Note(uint64_t& digest, std::string_view id, const char* event) {
  if (std::atomic_ref(digest).exchange(std::hash<std::string_view>()(id) | 1) != 0) {
    Die("job " + std::string(id) + " " + event + " twice");
  }
}

}  // namespace

void Die(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  _exit(1);
}

Ledger::Ledger(int64_t timed)
    : timed_(timed),
      entries_(static_cast<Entry*>(std::calloc(kMaxJobs, sizeof(Entry))), std::free) {
  if (entries_ == nullptr) Die("there is no memory for the ledger");
}

void Ledger::WritePayload(int64_t number, Clock::time_point due, std::string& payload) {
  if (number >= kMaxJobs) Die("the ledger is full");
  const Stamp stamp{number, due};
  payload.assign(kPayloadBytes, stamp.filler());
  std::memcpy(payload.data(), &stamp, sizeof(stamp));
}

void Ledger::Accepted(std::string_view id, std::string_view payload) {
  Stamp stamp{};
  std::memcpy(&stamp, payload.data(), sizeof(stamp));
  Note(entries_.get()[stamp.number].accepted, id, "was accepted");
}

void Ledger::Finished(std::string_view id, std::string_view payload) {
  const Stamp stamp = ReadPayload(payload);
  Note(entries_.get()[stamp.number].finished, id, "finished");
  if (stamp.number % timed_ == 0) {
    const std::chrono::duration<double, std::micro> latency = Clock::now() - stamp.due;
    const std::lock_guard lock(mutex_);
    latencies_us_.push_back(latency.count());
  }
  ++finished_;
}

void Ledger::AwaitFinished(int64_t jobs, Clock::duration timeout) const {
  int64_t seen = 0;
  for (Clock::time_point progress = Clock::now(); seen < jobs;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (const int64_t now_finished = finished_; now_finished > seen) {
      seen = now_finished;
      progress = Clock::now();
    }
    if (Clock::now() > progress + timeout)
      Die(std::to_string(jobs - seen) + " jobs never finished");
  }
}

void Ledger::Check(int64_t jobs) const {
  std::vector<uint64_t> ids;
  ids.reserve(jobs);
  for (int64_t number = 0; number < jobs; ++number) {
    const Entry& entry = entries_.get()[number];
    if (entry.finished == 0 || entry.finished != entry.accepted) {
      Die("job number " + std::to_string(number) +
          " did not finish under the id that it was given");
    }
    ids.push_back(entry.accepted);
  }
  std::ranges::sort(ids);
  if (std::ranges::adjacent_find(ids) != ids.end()) Die("two jobs were given one id");
}

double Ledger::LatencyUs(size_t percentile) {
  const std::lock_guard lock(mutex_);
  std::ranges::sort(latencies_us_);
  return latencies_us_.at(latencies_us_.size() * percentile / 100);
}

}  // namespace gyre::bench
