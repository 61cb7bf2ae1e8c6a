#include "services/engine/state/rules.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

uint64_t UntilUs(const v1::Hold& hold) {
  return hold.has_until() ? MicrosOf(hold.until()) : UINT64_MAX;
}

absl::string_view Key(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

std::string KeyOf(FlowRowType type, const v1::Selection& selection) {
  return selection.has_group() ? FlowKey(type, selection.kind(), selection.group())
                               : FlowKey(type, selection.kind());
}

uint64_t VersionOf(const FlowRows& rows) {
  const auto row = rows.find(FlowKey(FlowRowType::kVersion));
  uint64_t version = 0;
  return row != rows.end() && absl::SimpleAtoi(row->second, &version) ? version : 0;
}

void LimitIndex::Set(const std::string& name, const v1::Limit* limit) {
  const auto list_of = [](OfKind& kind, const v1::Limit& each) -> Limits& {
    if (each.has_group()) return kind.for_one[each.group()];
    return each.each_group() ? kind.for_each : kind.for_all;
  };
  if (const auto old = limits_.extract(name)) {
    for (const std::string& kind : old.mapped()->kinds()) {
      OfKind& lists = by_kind_[kind];
      Limits& list = list_of(lists, *old.mapped());
      std::erase(list, old.mapped().get());
      if (list.empty() && old.mapped()->has_group()) lists.for_one.erase(old.mapped()->group());
      if (lists.for_all.empty() && lists.for_each.empty() && lists.for_one.empty()) {
        by_kind_.erase(kind);
      }
    }
  }
  if (limit == nullptr) return;
  const v1::Limit& kept = *(limits_[name] = std::make_unique<v1::Limit>(*limit));
  for (const std::string& kind : kept.kinds()) list_of(by_kind_[kind], kept).push_back(&kept);
}

bool LimitIndex::TellsApart(const std::string& kind, std::string_view group) const {
  const auto lists = by_kind_.find(kind);
  return lists != by_kind_.end() &&
         (!lists->second.for_each.empty() || lists->second.for_one.contains(Key(group)));
}

LimitIndex::Limits LimitIndex::Matching(const std::string& kind,
                                        std::optional<std::string_view> group) const {
  const auto found = by_kind_.find(kind);
  if (found == by_kind_.end()) return {};
  const OfKind& lists = found->second;
  Limits matching = lists.for_all;
  if (!group.has_value()) return matching;
  matching.insert(matching.end(), lists.for_each.begin(), lists.for_each.end());
  if (const auto own = lists.for_one.find(Key(*group)); own != lists.for_one.end()) {
    matching.insert(matching.end(), own->second.begin(), own->second.end());
  }
  return matching;
}

Rules::Rules(Context& context, Observer observer)
    : context_(context), observer_(std::move(observer)), timer_(context.loop) {
  timer_.Unref();
}

uint32_t Rules::WeightOf(std::string_view group) const {
  const auto found = weights_.empty() ? weights_.end() : weights_.find(Key(group));
  return found == weights_.end() ? 1 : found->second;
}

const v1::Hold* Rules::HoldOf(std::string_view kind, std::optional<std::string_view> group,
                              bool or_wider) const {
  if (holds_.empty()) return nullptr;
  const v1::Hold* longest = nullptr;
  const auto consider = [&](const std::string& key) {
    const auto found = holds_.find(key);
    if (found == holds_.end()) return;
    if (longest == nullptr || UntilUs(found->second) > UntilUs(*longest)) longest = &found->second;
  };
  for (const FlowRowType type : {FlowRowType::kPause, FlowRowType::kSnooze}) {
    for (const std::string_view name : {kind, std::string_view()}) {
      if (or_wider) consider(FlowKey(type, name));
      if (group.has_value()) consider(FlowKey(type, name, group));
    }
  }
  return longest;
}

void Rules::Replace(uint64_t version, const FlowRows& rows) {
  if (version <= version_) return;
  version_ = version;
  std::vector<std::string> gone;
  for (const auto& [key, value] : rows_) {
    if (!rows.contains(key)) gone.push_back(key);
  }
  for (const std::string& key : gone) Set(key, nullptr);
  for (const auto& [key, value] : rows) Set(key, &value);
}

void Rules::Change(uint64_t version,
                   const google::protobuf::RepeatedPtrField<internal::FlowRow>& rows) {
  if (version <= version_) return;
  version_ = version;
  for (const internal::FlowRow& row : rows)
    Set(row.key(), row.has_value() ? &row.value() : nullptr);
}

void Rules::Set(const std::string& key, const std::string* value) {
  const FlowRowType type = TypeOfFlowKey(key);
  if (!IsSetting(type)) return;
  if (value == nullptr) {
    rows_.erase(key);
  } else if (std::exchange(rows_[key], *value) == *value) {
    return;
  }
  ++generation_;
  const auto decoded = [&](auto& message) -> decltype(&message) {
    if (value == nullptr) return nullptr;
    if (Decode(*value, message)) return &message;
    context_.store.Fail(absl::DataLossError("a setting of flow control cannot be decoded"));
    return nullptr;
  };
  const std::string name = key.substr(1);
  if (type == FlowRowType::kLimit) {
    v1::Limit limit;
    limits_.Set(name, decoded(limit));
    observer_.on_limits();
  } else if (type == FlowRowType::kKind) {
    v1::KindSettings settings;
    observer_.on_kind(name, decoded(settings));
  } else if (type == FlowRowType::kGroup) {
    v1::GroupSettings settings;
    weights_.erase(name);
    if (decoded(settings) != nullptr) weights_[name] = std::max(settings.weight(), 1U);
  } else if (v1::Hold hold; decoded(hold) != nullptr && hold.has_until()) {
    AddSnooze(hold);
  } else {
    SetHold(key, value != nullptr ? &hold : nullptr);
  }
}

void Rules::AddSnooze(const v1::Hold& snooze) {
  const std::string key = KeyOf(FlowRowType::kSnooze, snooze.selection());
  const auto old = holds_.find(key);
  if (old != holds_.end() && UntilUs(old->second) >= UntilUs(snooze)) return;
  SetHold(key, &snooze);
  timer_.Start(absl::ZeroDuration(), [this] { EndSnoozes(); });
}

void Rules::SetHold(const std::string& key, const v1::Hold* hold) {
  ++generation_;
  const auto old = holds_.extract(key);
  if (old) snoozes_.erase({UntilUs(old.mapped()), key});
  if (hold != nullptr) {
    holds_.emplace(key, *hold);
    if (hold->has_until()) snoozes_.emplace(UntilUs(*hold), key);
  }
  if (hold != nullptr || old) observer_.on_hold((old ? old.mapped() : *hold).selection());
}

// The coordinator does not say when one ends.
void Rules::EndSnoozes() {
  const uint64_t now_us = context_.NowUs();
  while (!snoozes_.empty() && snoozes_.begin()->first <= now_us) {
    const std::string key = snoozes_.begin()->second;
    rows_.erase(key);
    SetHold(key, nullptr);
  }
  if (snoozes_.empty()) return;
  timer_.Start(std::min(absl::Microseconds(snoozes_.begin()->first - now_us), kCheckWallClockEvery),
               [this] { EndSnoozes(); });
}

}  // namespace gyre
