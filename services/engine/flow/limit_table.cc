#include "services/engine/flow/limit_table.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "services/common/rare_path.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

constexpr absl::Duration kMaxUnstoredRefill = absl::Seconds(1);
// A limit that has let everybody through for this long is no longer holding jobs back.
constexpr int64_t kLullNs = 1'500'000'000;

std::string KeyOf(const Bucket& bucket) {
  const v1::Limit& spec = bucket.limit.spec;
  return spec.each_group() ? FlowKey(FlowRowType::kRate, spec.name(), bucket.group)
                           : FlowKey(FlowRowType::kRate, spec.name());
}

}  // namespace

LimitTable::LimitTable(Context& context, const FlowRows& rows) : context_(context) {
  for (const auto& [key, value] : rows) {
    v1::Limit spec;
    if (TypeOfFlowKey(key) == FlowRowType::kLimit && Decode(value, spec)) {
      Set(spec.name(), &spec);
      LiveLimit& limit = limits_.at(spec.name());
      if (limit.rate.refill > kMaxUnstoredRefill) continue;
      limit.first_full_at = Now() + kMaxAdvance + kPermitLife + limit.rate.refill;
    } else if (TypeOfFlowKey(key) == FlowRowType::kRate) {
      Load(key, value);
    }
  }
}

void LimitTable::Load(std::string_view key, const std::string& value) {
  const auto limit = limits_.find(NameInFlowKey(key));
  int64_t full_at_us = 0;
  if (limit == limits_.end() || !absl::SimpleAtoi(value, &full_at_us)) return;
  Bucket& bucket = BucketOf(limit->second, GroupInFlowKey(key).value_or(""));
  const absl::Duration left = absl::Microseconds(full_at_us) - absl::Microseconds(context_.NowUs());
  bucket.meter = RateMeter(std::max(Now() + left, limit->second.first_full_at));
  Reached<"a rate's use is taken over">();
  // The wall clock may have been set back.
  bucket.meter.FillBy(Now() + kMaxAdvance + kMaxPermitLife + limit->second.rate.refill);
  bucket.stored = true;
}

void LimitTable::Set(const std::string& name, const v1::Limit* spec) {
  Store();
  index_.Set(name, spec);
  LiveLimit& limit = limits_[name];
  // What has been used goes on counting, unless it was of other jobs.
  if (spec == nullptr || !spec->has_rate() || spec->each_group() != limit.spec.each_group() ||
      spec->group() != limit.spec.group()) {
    for (auto& [group, bucket] : limit.buckets) Delete(bucket);
    limit.buckets.clear();
  }
  if (spec == nullptr) {
    limits_.erase(name);
    return;
  }
  limit.spec = *spec;
  const RateTerms old = std::exchange(limit.rate, RateTerms(*spec));
  for (auto& [group, bucket] : limit.buckets) {
    // It is the permits that carry over, and not the time that they would have taken.
    const absl::Duration left = std::max(bucket.meter.full_at() - Now(), absl::ZeroDuration());
    const absl::Duration ahead = std::min(left, kMaxAdvance);
    const double used = old.exists() ? absl::FDivDuration(left, old.interval) : 0;
    bucket.meter = RateMeter(Now() + std::max(ahead, limit.rate.interval * used));
    bucket.meter.FillBy(Now() + ahead + limit.rate.refill);
    MarkChanged(bucket);
  }
  Store();
}

Bucket& LimitTable::BucketOf(LiveLimit& limit, std::string_view group) {
  auto& [name, bucket] =
      *limit.buckets.try_emplace(std::string(group), limit, ++buckets_, limit.first_full_at).first;
  bucket.group = name;
  return bucket;
}

std::vector<Bucket*> LimitTable::BucketsFor(const std::string& kind,
                                            std::optional<std::string_view> group) {
  std::vector<Bucket*> buckets;
  for (const v1::Limit* spec : index_.Matching(kind, group)) {
    buckets.push_back(
        &BucketOf(limits_.at(spec->name()), spec->each_group() ? group.value_or("") : ""));
  }
  return buckets;
}

void LimitTable::ForEachBucket(absl::FunctionRef<void(Bucket&)> visit) {
  for (auto& [name, limit] : limits_) {
    for (auto& [group, bucket] : limit.buckets) visit(bucket);
  }
}

void LimitTable::Erase(Bucket& bucket) {
  if (bucket.changed) Store();
  Delete(bucket);
  bucket.limit.buckets.erase(std::string(bucket.group));
}

void LimitTable::Delete(Bucket& bucket) {
  if (!std::exchange(bucket.stored, false)) return;
  internal::FlowRow row;
  row.set_key(KeyOf(bucket));
  context_.committer.Open().SetFlowRow(row);
}

void LimitTable::MarkChanged(Bucket& bucket) {
  if (bucket.limit.rate.refill <= kMaxUnstoredRefill && !bucket.stored) return;
  if (!std::exchange(bucket.changed, true)) changed_.push_back(&bucket);
}

void LimitTable::Store() {
  internal::FlowRow row;
  for (Bucket* bucket : std::exchange(changed_, {})) {
    bucket->changed = false;
    bucket->stored = true;
    row.set_key(KeyOf(*bucket));
    row.set_value(std::to_string(context_.NowUs() + Micros(bucket->meter.full_at() - Now()) + 1));
    context_.committer.Open().SetFlowRow(row);
  }
}

void LimitTable::Publish() {
  const int64_t now_ns = context_.NowNs();
  uint32_t count = 0;
  for (auto& [name, limit] : limits_) {
    if (limit.waiters > 0) limit.seen_holding_ns = now_ns;
    if (limit.waiters > 0 && limit.holding_since_ns == 0) limit.holding_since_ns = now_ns;
    if (now_ns - limit.seen_holding_ns > kLullNs) limit.holding_since_ns = 0;
    if (count == KernelStats::kMaxLimits) continue;
    LimitStats& stats = context_.stats.limits[count++];
    const bool moved = stats.name.Get() != name;
    if (moved) ++stats.generation;
    if (moved) stats.name.Set(name);
    stats.in_use.Set(static_cast<int64_t>(limit.in_use));
    stats.holding_since_ns.Set(limit.holding_since_ns);
    if (moved) ++stats.generation;
  }
  context_.stats.limit_count.store(count, std::memory_order_release);
}

void LimitTable::Describe(v1::LimitStatus& status) const {
  const LiveLimit& limit = limits_.at(status.limit().name());
  status.set_in_use(limit.in_use);
  if (limit.holding_since_ns == 0) return;
  SetDuration(*status.mutable_holding_for(),
              absl::Nanoseconds(context_.NowNs() - limit.holding_since_ns));
}

}  // namespace gyre
