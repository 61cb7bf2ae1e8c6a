#include "services/engine/state/histories.h"

#include <algorithm>

#include "services/protocol/history_keys.h"

namespace gyre {
namespace {

using internal::HistoryRow;

constexpr size_t kRowOverheadBytes = 128;
constexpr size_t kMaxArchivedBytes = size_t{16} << 10;
constexpr size_t kPageBytes = size_t{512} << 10;
constexpr size_t kTrimmedPerTurn = 4096;

size_t SizeOf(const std::string& key, const std::string& value) {
  return kRowOverheadBytes + key.size() + value.size();
}

Histories::Page ReadArchived(const internal::Workflow& workflow, const HistoryLookup& lookup) {
  Histories::Page page;
  for (const HistoryRow& row : workflow.rows()) {
    if (row.key() < lookup.from || row.key() >= lookup.to) continue;
    page.rows.emplace_back(row.key(), row.value());
  }
  return page;
}

}  // namespace

Histories::Changes& Histories::Touch(JobId job) {
  Changes& changes = changes_[job];
  const uint64_t position = context_.committer.position();
  if (std::exchange(changes.changed_at, position) != position) changed_.emplace_back(position, job);
  return changes;
}

void Histories::Count(Changes& changes, size_t added, size_t removed) {
  changes.bytes += added - removed;
  cache_.changed().Add(added);
  cache_.changed().Remove(removed);
}

void Histories::Put(LiveJob& job, std::string key, std::string value) {
  const bool first = !job.progress().has_workflow();
  job.progress().mutable_workflow();
  context_.committer.Open().ChangeHistory(
      job.id(), first ? HistoryRow::CHANGE_PUT_FIRST : HistoryRow::CHANGE_PUT, key, value);
  Changes& changes = Touch(job.id());
  changes.whole |= first;
  const auto [row, is_new] = changes.rows.try_emplace(std::move(key));
  Count(changes, SizeOf(row->first, value), is_new ? 0 : SizeOf(row->first, row->second.value));
  row->second = {std::move(value), changes.changed_at};
}

void Histories::Erase(const LiveJob& job, std::string from, std::string to) {
  context_.committer.Open().ChangeHistory(job.id(), HistoryRow::CHANGE_ERASE, from, to);
  Changes& changes = Touch(job.id());
  for (auto row = changes.rows.lower_bound(from); row != changes.rows.end() && row->first < to;) {
    Count(changes, 0, SizeOf(row->first, row->second.value));
    row = changes.rows.erase(row);
  }
  std::erase_if(changes.erasures,
                [&](const Erasure& older) { return from <= older.from && older.to <= to; });
  changes.erasures.push_back({std::move(from), std::move(to), changes.changed_at});
}

void Histories::EraseEntries(const LiveJob& job, uint32_t position) {
  Erase(job, EntryKey(position), EntryKey(UINT32_MAX));
  Erase(job, SpecKey(position), SpecKey(UINT32_MAX));
}

void Histories::Archive(LiveJob& job) {
  const auto changes = changes_.find(job.id());
  if (changes == changes_.end() || !changes->second.whole ||
      changes->second.bytes > kMaxArchivedBytes) {
    return context_.committer.Open().ChangeHistory(job.id(), HistoryRow::CHANGE_ARCHIVE, {}, {});
  }
  for (auto& [key, row] : changes->second.rows) {
    HistoryRow& archived = *job.progress().mutable_workflow()->add_rows();
    archived.set_key(key);
    archived.set_value(std::move(row.value));
  }
  Forget(job);
}

void Histories::Forget(const LiveJob& job) {
  context_.committer.Open().ChangeHistory(job.id(), HistoryRow::CHANGE_ERASE, {}, kEndOfHistory);
  Remove(job.id());
}

void Histories::Remove(JobId job) {
  const auto changes = changes_.find(job);
  if (changes == changes_.end()) return;
  cache_.changed().Remove(changes->second.bytes);
  changes_.erase(changes);
}

const std::string* Histories::FindChanged(JobId job, const std::string& key) const {
  const auto changes = changes_.find(job);
  if (changes == changes_.end()) return nullptr;
  const auto row = changes->second.rows.find(key);
  return row == changes->second.rows.end() ? nullptr : &row->second.value;
}

void Histories::Read(const LiveJob& job, HistoryLookup lookup, OnPage then) {
  const internal::Workflow& workflow = job.progress().workflow();
  if (!job.progress().has_workflow() || !workflow.rows().empty()) {
    return then(ReadArchived(workflow, lookup));
  }
  if (const auto changes = changes_.find(job.id()); changes != changes_.end()) {
    if (changes->second.whole) return then(Merge(lookup, {}, /*more=*/false));
    // Or the signals that have been received would be read again for each one after them.
    const auto covers_start = [&lookup](const Erasure& erasure) {
      return erasure.from <= lookup.from && lookup.from < erasure.to;
    };
    const auto erasure = std::ranges::find_if(changes->second.erasures, covers_start);
    if (erasure != changes->second.erasures.end()) {
      const auto row = changes->second.rows.lower_bound(lookup.from);
      lookup.from =
          row == changes->second.rows.end() ? erasure->to : std::min(erasure->to, row->first);
    }
  }
  context_.store.Find(lookup, [this, lookup, then = std::move(then)](auto found) mutable {
    if (!found.ok()) return then(found.status());
    then(Merge(lookup, std::move(found->history), found->more_history));
  });
}

Histories::Page Histories::Merge(const HistoryLookup& lookup, HistoryRows stored, bool more) const {
  Page page;
  if (more) page.next = KeyAfter(stored.back().first);
  const auto found = changes_.find(lookup.job);
  if (found == changes_.end()) {
    page.rows = std::move(stored);
    return page;
  }
  const Changes& changes = found->second;
  std::erase_if(stored, [&changes](const auto& row) {
    return changes.rows.contains(row.first) ||
           std::ranges::any_of(changes.erasures, [&row](const Erasure& erasure) {
             return erasure.from <= row.first && row.first < erasure.to;
           });
  });
  const std::string end = page.next.value_or(lookup.to);
  auto changed = changes.rows.lower_bound(lookup.from);
  auto old = stored.begin();
  for (size_t bytes = 0;; bytes += page.rows.back().second.size()) {
    const bool has_changed = changed != changes.rows.end() && changed->first < end;
    if (!has_changed && old == stored.end()) return page;
    if (page.rows.size() == lookup.limit || bytes > kPageBytes) break;
    if (has_changed && (old == stored.end() || changed->first < old->first)) {
      page.rows.emplace_back(changed->first, changed->second.value);
      ++changed;
    } else {
      page.rows.push_back(std::move(*old++));
    }
  }
  page.next = KeyAfter(page.rows.back().first);
  return page;
}

void Histories::OnCheckpointed(uint64_t position) {
  checkpointed_ = position;
  Trim();
}

void Histories::Trim() {
  for (size_t work = 0; !changed_.empty() && changed_.front().first <= checkpointed_; ++work) {
    if (work >= kTrimmedPerTurn) return trimmer_.Later();
    const auto found = changes_.find(changed_.front().second);
    changed_.pop_front();
    if (found == changes_.end()) continue;
    Changes& changes = found->second;
    if (std::exchange(changes.trimmed_through, checkpointed_) == checkpointed_) continue;
    work += changes.rows.size();
    changes.whole = false;
    absl::erase_if(changes.rows, [&](const auto& row) {
      const bool stored = row.second.changed_at <= checkpointed_;
      if (stored) Count(changes, 0, SizeOf(row.first, row.second.value));
      return stored;
    });
    std::erase_if(changes.erasures,
                  [this](const Erasure& erasure) { return erasure.changed_at <= checkpointed_; });
    if (changes.changed_at <= checkpointed_) changes_.erase(found);
  }
}

void Histories::Drop(Partition partition) {
  absl::erase_if(changes_, [&](const auto& entry) {
    const bool goes = PartitionOf(entry.first) == partition;
    if (goes) cache_.changed().Remove(entry.second.bytes);
    return goes;
  });
}

}  // namespace gyre
