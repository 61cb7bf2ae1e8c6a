#include "tests/simulation/referee.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/protocol/flow_keys.h"
#include "services/protocol/times.h"

namespace gyre::simulation {
namespace {

constexpr int64_t kSecondNs = 1000 * kMs;
constexpr int64_t kPermitLastsNs = 20 * kMs;
// The longest before it is due that a permit is made, and stored.
constexpr int64_t kMadeAheadNs = 550 * kMs;

v1::Limit LimitIn(const internal::FlowRow& row) {
  v1::Limit limit;
  v1::Hold pause;
  const bool is_limit = TypeOfFlowKey(row.key()) == FlowRowType::kLimit;
  if (!(is_limit ? Decode(row.value(), limit) : Decode(row.value(), pause))) {
    Violation("the setting " + row.key() + " is malformed");
  }
  if (is_limit) return limit;
  limit.set_concurrency(0);
  if (!pause.selection().kind().empty()) limit.add_kinds(pause.selection().kind());
  if (pause.selection().has_group()) limit.set_group(pause.selection().group());
  return limit;
}

}  // namespace

bool Setting::Matches(const v1::JobSpec& job) const {
  return (limit.kinds().empty() || std::ranges::count(limit.kinds(), job.kind()) > 0) &&
         (!limit.has_group() || limit.group() == job.group());
}

bool Setting::Joins(const v1::JobSpec& job, const v1::JobSpec& other) const {
  return Matches(other) && (!limit.each_group() || job.group() == other.group());
}

Referee::Referee(Cluster& cluster, Ledger& ledger, const WallClocks& clocks)
    : cluster_(cluster), world_(cluster.world()), ledger_(ledger), clocks_(clocks), times_(world_) {
  ledger.on_start = [this](const StoredJob& job) { OnCommittedStart(job); };
  // A start that was recorded is undone as its partition goes, and its handler never begins.
  ledger.on_queued = [this](const StoredJob& job) {
    recorded_.erase({cluster_.turning().id(), job.id});
  };
  ledger.on_flow_row = [this](const internal::FlowRow& row) { OnFlowRow(row); };
}

size_t Referee::VersionsOf(const std::string& key) const {
  return settings_.contains(key) ? settings_.at(key).size() : 0;
}

const Setting* Referee::Current(const std::string& key) const {
  if (VersionsOf(key) == 0 || settings_.at(key).back().ended_ns != kNever) return nullptr;
  return &settings_.at(key).back();
}

void Referee::Confirm(const std::string& key) {
  int64_t& confirmed_ns = settings_.at(key).back().confirmed_ns;
  confirmed_ns = std::min(confirmed_ns, world_.now_ns());
}

void Referee::OnFlowRow(const internal::FlowRow& row) {
  const FlowRowType type = TypeOfFlowKey(row.key());
  Trace(absl::StrCat("the disk ", row.has_value() ? "has" : "drops", " the row ",
                     absl::CHexEscape(row.key())));
  if (type != FlowRowType::kLimit && type != FlowRowType::kPause) return;
  const v1::Limit limit = LimitIn(row);
  if (const Setting* const current = Current(row.key())) {
    if (row.has_value() && current->limit.SerializeAsString() == limit.SerializeAsString()) return;
    settings_[row.key()].back().ended_ns = world_.now_ns();
  }
  if (row.has_value()) settings_[row.key()].push_back({limit});
}

void Referee::OnCommittedStart(const StoredJob& job) {
  const Kernel& kernel = cluster_.turning();
  if (job.progress.has_start()) recorded_.insert({kernel.id(), job.id});
  Judge(job, times_.TakeOldest(kernel, job.spec.kind()));
  if (job.progress.has_start()) return;
  for (const auto& [key, versions] : settings_) CheckConcurrency(versions.back(), job);
}

std::shared_ptr<Referee::RunningHandler> Referee::OnHandler(JobId id) {
  const Kernel& kernel = cluster_.turning();
  const StoredJob& job = ledger_.job(id);
  Trace(absl::StrCat("kernel ", kernel.id(), " runs ", job.name()));
  const bool stray = cluster_.TakenForDeadNs(kernel.id()) != kNever;
  if (recorded_.erase({kernel.id(), id}) == 0) {
    times_.DropNewest(kernel, job.spec.kind());
    stray ? starts_[id].push_back({world_.now_ns(), true}) : Judge(job, world_.now_ns());
  }
  if (stray) return nullptr;
  auto handler = std::make_shared<RunningHandler>(RunningHandler{kernel.id(), job});
  std::erase_if(handlers_, [](const auto& each) { return each.expired(); });
  handlers_.push_back(handler);
  for (const auto& [key, versions] : settings_) CheckConcurrency(versions.back(), job);
  return handler;
}

void Referee::Judge(const StoredJob& job, int64_t at_ns) {
  starts_[job.id].push_back({at_ns});
  Trace(absl::StrCat("kernel ", cluster_.turning().id(), " started ", job.name(), " at ",
                     InMs(at_ns)));
  const int64_t dead_ns = cluster_.TakenForDeadNs(cluster_.turning().id());
  for (auto& [key, versions] : settings_) {
    for (Setting& setting : versions) {
      if (at_ns < setting.confirmed_ns || at_ns >= setting.ended_ns ||
          dead_ns <= setting.confirmed_ns || !setting.Matches(job.spec)) {
        continue;
      }
      if (TypeOfFlowKey(key) == FlowRowType::kPause) {
        Violation(absl::StrCat("a pause was broken: ", job.name(), " started under ", key));
      }
      setting.starts_ns[setting.limit.each_group() ? job.spec.group() : ""].push_back(at_ns);
    }
  }
}

size_t Referee::Leases(const Setting& setting, const v1::JobSpec& job, uint64_t without) const {
  return std::ranges::count_if(ledger_.leased(), [&](JobId id) {
    return cluster_.OwnerOf(PartitionOf(id)) != without && setting.Joins(job, ledger_.job(id).spec);
  });
}

size_t Referee::Handlers(const Setting& setting, const v1::JobSpec& job, uint64_t without) const {
  return std::ranges::count_if(handlers_, [&](const std::weak_ptr<RunningHandler>& each) {
    const std::shared_ptr<RunningHandler> handler = each.lock();
    if (handler == nullptr || handler->kernel == without) return false;
    const Kernel* const kernel = cluster_.Find(handler->kernel);
    return kernel != nullptr && !kernel->failed &&
           cluster_.TakenForDeadNs(handler->kernel) == kNever &&
           setting.Joins(job, handler->job.spec);
  });
}

void Referee::CheckConcurrency(const Setting& setting, const StoredJob& job) const {
  const uint64_t kernel = cluster_.turning().id();
  if (!setting.limit.has_concurrency() || !setting.Matches(job.spec) ||
      setting.ended_ns != kNever || starts_.at(job.id).back().at_ns < setting.confirmed_ns ||
      cluster_.TakenForDeadNs(kernel) <= setting.confirmed_ns) {
    return;
  }
  const bool is_lease = ledger_.leased().contains(job.id);
  const size_t leases = Leases(setting, job.spec, is_lease ? 0 : kernel);
  const size_t handlers = Handlers(setting, job.spec, is_lease ? kernel : 0);
  if (leases + handlers <= setting.limit.concurrency()) return;
  Violation(absl::StrCat("a concurrency was exceeded: ", job.name(), " makes ", leases,
                         " leases and ", handlers, " handlers under ",
                         setting.limit.ShortDebugString()));
}

void Referee::CheckRates() const {
  for (const auto& [key, versions] : settings_) {
    for (const Setting& setting : versions) {
      if (!setting.limit.has_rate()) continue;
      for (const auto& [group, starts_ns] : setting.starts_ns) CheckRate(setting.limit, starts_ns);
    }
  }
}

void Referee::CheckRate(const v1::Limit& limit, std::vector<int64_t> starts_ns) const {
  std::ranges::sort(starts_ns);
  const int64_t interval_ns = IntervalNs(limit.rate());
  const int64_t burst = std::max(limit.burst(), 1U);
  const bool is_stored = burst * interval_ns > kSecondNs - kPermitLastsNs;
  for (int64_t first = 0; first < std::ssize(starts_ns); ++first) {
    for (int64_t last = first + burst; last < std::ssize(starts_ns); ++last) {
      const int64_t span_ns = starts_ns[last] - starts_ns[first];
      // A short span also lies within one of a second.
      int64_t allowed_ns = std::max(span_ns, std::min(span_ns + kPermitLastsNs, kSecondNs));
      if (is_stored) {
        allowed_ns +=
            clocks_.GainNs(kCoordinatorPartition, starts_ns[first] - kMadeAheadNs, starts_ns[last]);
      }
      if ((last - first + 1 - burst) * interval_ns <= allowed_ns) continue;
      Violation(absl::StrCat("a rate was exceeded: ", last - first + 1, " started from ",
                             InMs(starts_ns[first]), " to ", InMs(starts_ns[last]), " under ",
                             limit.ShortDebugString()));
    }
  }
}

int64_t IntervalNs(const v1::Rate& rate) {
  return absl::ToInt64Nanoseconds(ToDuration(rate.period()) / rate.starts());
}

}  // namespace gyre::simulation
