#include "services/engine/flow/settings_table.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

// Every kernel holds them all in memory.
constexpr size_t kMaxRows = 200'000;
constexpr size_t kMaxBytes = size_t{32} << 20;
// Handlers make snoozes, and must leave room for an operator's pause.
constexpr size_t kMaxSnoozes = kMaxRows / 2;
constexpr size_t kPageBytes = size_t{256} << 10;

// 0 for a row that is no snooze.
uint64_t SnoozeEndUs(const std::string& key, const std::string& value) {
  v1::Hold hold;
  const bool is_snooze = TypeOfFlowKey(key) == FlowRowType::kSnooze && Decode(value, hold);
  return is_snooze ? MicrosOf(hold.until()) : 0;
}

// Whether the scope has every job that the setting concerns.
bool CoversSetting(const v1::Scope* scope, std::string_view key, const std::string& value) {
  const FlowRowType type = TypeOfFlowKey(key);
  if (type == FlowRowType::kGroup) return Covers(scope, "", key.substr(1));
  if (type != FlowRowType::kLimit) return Covers(scope, NameInFlowKey(key), GroupInFlowKey(key));
  v1::Limit limit;
  return Decode(value, limit) && std::ranges::all_of(limit.kinds(), [&](const std::string& kind) {
           return Covers(scope, kind, limit.group());
         });
}

}  // namespace

SettingsTable::SettingsTable(Context& context, const FlowRows& rows, OnRow on_row)
    : context_(context), on_row_(std::move(on_row)), version_(VersionOf(rows)) {
  for (const auto& [key, value] : rows) {
    if (IsSetting(TypeOfFlowKey(key))) Add(key, value);
  }
}

template <typename Message>
std::optional<Message> SettingsTable::Find(const std::string& key) const {
  const auto row = rows_.find(key);
  Message message;
  if (row == rows_.end() || !Decode(row->second, message)) return {};
  return message;
}

absl::StatusOr<internal::FlowChanged> SettingsTable::Change(const internal::FlowChange& change) {
  EndSnoozes();
  internal::FlowChanged changed;
  absl::Status status;
  if (change.has_set_limit()) {
    v1::Limit& limit = *changed.mutable_limit() = change.set_limit();
    if (limit.has_each_group() && !limit.each_group()) limit.clear_scope();
    status = Put(FlowKey(FlowRowType::kLimit, limit.name()), limit);
  } else if (change.has_remove_limit()) {
    if (!Delete(FlowKey(FlowRowType::kLimit, change.remove_limit()))) {
      status = absl::NotFoundError("there is no limit " + Quoted(change.remove_limit()));
    }
  } else if (change.has_set_group()) {
    const std::string key = FlowKey(FlowRowType::kGroup, change.set_group().group());
    if (change.set_group().weight() == 1) Delete(key);
    if (change.set_group().weight() != 1) status = Put(key, change.set_group());
  } else if (change.has_set_kind()) {
    status = SetKind(change.set_kind(), *changed.mutable_kind());
  } else if (change.has_pause()) {
    status = Pause(change.pause());
  } else if (change.has_resume()) {
    Resume(change.resume(), changed);
  } else {
    status = absl::UnimplementedError("the kernel is too old for this request");
  }
  if (!status.ok()) return status;
  return changed;
}

absl::Status SettingsTable::SetKind(const v1::SetKindRequest& request, v1::KindSettings& settings) {
  const v1::KindSettings& given = request.settings();
  const std::string key = FlowKey(FlowRowType::kKind, given.kind());
  if (!request.clear()) settings = Find<v1::KindSettings>(key).value_or(settings);
  // A merge would keep the parts of a duration that are 0 in the new one.
  if (given.has_backoff()) settings.clear_backoff();
  if (given.has_max_backoff()) settings.clear_max_backoff();
  if (given.has_timeout()) settings.clear_timeout();
  settings.MergeFrom(given);
  if (settings.has_max_backoff() &&
      ToDuration(settings.max_backoff()) < ToDuration(settings.backoff())) {
    return absl::InvalidArgumentError("the longest backoff would be shorter than the backoff");
  }
  if (settings.has_max_attempts() || settings.has_max_crashes() || settings.has_backoff() ||
      settings.has_max_backoff() || settings.has_timeout()) {
    return Put(key, settings);
  }
  Delete(key);
  return absl::OkStatus();
}

absl::Status SettingsTable::Pause(const v1::Selection& selection) {
  const std::string key = KeyOf(FlowRowType::kPause, selection);
  if (rows_.contains(key)) return absl::OkStatus();
  v1::Hold pause;
  *pause.mutable_selection() = selection;
  SetTime(*pause.mutable_since(), context_.NowUs());
  return Put(key, pause);
}

void SettingsTable::Resume(const v1::Selection& selection, internal::FlowChanged& changed) {
  const bool was_paused = Delete(KeyOf(FlowRowType::kPause, selection));
  if (!Delete(KeyOf(FlowRowType::kSnooze, selection)) && !was_paused) {
    changed.add_warnings("no pause or snooze had exactly this kind and group");
  }
  size_t others = 0;
  for (auto row = rows_.lower_bound(FlowKey(FlowRowType::kPause));
       row != rows_.end() && TypeOfFlowKey(row->first) == FlowRowType::kPause; ++row) {
    const std::string_view kind = NameInFlowKey(row->first);
    const std::optional<std::string_view> group = GroupInFlowKey(row->first);
    const bool same_kind = kind.empty() || selection.kind().empty() || kind == selection.kind();
    if (same_kind && (!group || !selection.has_group() || *group == selection.group())) ++others;
  }
  if (others == 0) return;
  changed.add_warnings(absl::StrCat(others,
                                    others == 1 ? " other pause holds" : " other pauses hold",
                                    " some or all of these jobs"));
}

void SettingsTable::AddSnooze(const v1::Hold& snooze) {
  EndSnoozes();
  const std::string key = KeyOf(FlowRowType::kSnooze, snooze.selection());
  const std::optional<v1::Hold> old = Find<v1::Hold>(key);
  const uint64_t until_us = old ? MicrosOf(old->until()) : context_.NowUs();
  if (MicrosOf(snooze.until()) <= until_us) return;
  if (!old && (snoozes_.size() >= kMaxSnoozes || bytes_ >= kMaxBytes / 2)) return;
  v1::Hold longer = snooze;
  if (old) *longer.mutable_since() = old->since();
  std::ignore = Put(key, longer);
}

absl::StatusOr<v1::ListFlowResponse> SettingsTable::List(const std::string& page_token,
                                                         const v1::Scope* scope) {
  EndSnoozes();
  v1::ListFlowResponse page;
  std::string from;
  const bool decoded = absl::WebSafeBase64Unescape(page_token, &from);
  if (!page_token.empty() && (!decoded || !IsSetting(TypeOfFlowKey(from)))) {
    return absl::InvalidArgumentError("the page token is not one of gyre's");
  }
  size_t bytes = 0;
  for (auto row = rows_.lower_bound(from); row != rows_.end(); ++row) {
    const auto& [key, value] = *row;
    if (scope != nullptr && !CoversSetting(scope, key, value)) continue;
    if (bytes >= kPageBytes) {
      page.set_next_page_token(absl::WebSafeBase64Escape(key));
      break;
    }
    bytes += value.size();
    const FlowRowType type = TypeOfFlowKey(key);
    std::ignore = type == FlowRowType::kLimit   ? Decode(value, *page.add_limits()->mutable_limit())
                  : type == FlowRowType::kKind  ? Decode(value, *page.add_kinds())
                  : type == FlowRowType::kGroup ? Decode(value, *page.add_groups())
                                                : Decode(value, *page.add_holds());
  }
  return page;
}

absl::Status SettingsTable::Put(const std::string& key,
                                const google::protobuf::MessageLite& message) {
  internal::FlowRow row;
  row.set_key(key);
  row.set_value(message.SerializeAsString());
  if (const auto old = rows_.find(key); old != rows_.end()) {
    if (old->second == row.value()) return absl::OkStatus();
  } else if (TypeOfFlowKey(key) == FlowRowType::kLimit && limits_ >= KernelStats::kMaxLimits) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has its most of ", KernelStats::kMaxLimits, " limits"));
  } else if (rows_.size() >= kMaxRows || bytes_ >= kMaxBytes) {
    return absl::ResourceExhaustedError(
        "the settings of flow control are at their limit of 200,000, or of 32 MiB");
  }
  Remove(key);
  Add(key, row.value());
  Commit(row);
  return absl::OkStatus();
}

bool SettingsTable::Delete(const std::string& key) {
  if (!Remove(key)) return false;
  internal::FlowRow row;
  row.set_key(key);
  Commit(row);
  return true;
}

void SettingsTable::Commit(const internal::FlowRow& row) {
  version_ = std::max(context_.NextTick(), version_ + 1);
  internal::FlowRow version;
  version.set_key(FlowKey(FlowRowType::kVersion));
  version.set_value(std::to_string(version_));
  context_.committer.Open().SetFlowRow(row);
  context_.committer.Open().SetFlowRow(version);
  on_row_(row);
}

void SettingsTable::Add(const std::string& key, std::string value) {
  bytes_ += key.size() + value.size();
  if (TypeOfFlowKey(key) == FlowRowType::kLimit) ++limits_;
  if (const uint64_t until_us = SnoozeEndUs(key, value)) snoozes_.emplace(until_us, key);
  rows_.emplace(key, std::move(value));
}

bool SettingsTable::Remove(const std::string& key) {
  const auto row = rows_.find(key);
  if (row == rows_.end()) return false;
  bytes_ -= key.size() + row->second.size();
  if (TypeOfFlowKey(key) == FlowRowType::kLimit) --limits_;
  snoozes_.erase({SnoozeEndUs(key, row->second), key});
  rows_.erase(row);
  return true;
}

// Kernels end them by their own clocks, so this is no news to anybody.
void SettingsTable::EndSnoozes() {
  internal::FlowRow row;
  while (!snoozes_.empty() && snoozes_.begin()->first <= context_.NowUs()) {
    row.set_key(snoozes_.begin()->second);
    Remove(row.key());
    context_.committer.Open().SetFlowRow(row);
  }
}

}  // namespace gyre
