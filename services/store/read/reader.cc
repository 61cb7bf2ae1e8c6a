#include "services/store/read/reader.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "services/protocol/records.h"
#include "services/store/backend.h"
#include "services/store/read/bounds.h"
#include "services/store/read/run_scan.h"
#include "services/store/read/search.h"

namespace gyre {
namespace {

// In one lookup.
constexpr size_t kMaxGroupRowsScanned = 1024;

constexpr size_t kMaxBlockBytesKept = size_t{8} << 20;

void AddEmptyActor(const std::string& kind, const std::string& key, Found& found) {
  internal::ActorRecord& actor = found.actors.emplace_back();
  actor.set_kind(kind);
  actor.set_key(key);
  actor.set_state("");
}

}  // namespace

void Reader::Answer(std::span<const Lookup> lookups, size_t max_bytes,
                    std::vector<Found>& answers) {
  while (answers.size() < lookups.size() && bytes_ <= max_bytes) {
    const std::span rest = lookups.subspan(answers.size());
    if (std::holds_alternative<JobLookup>(rest[0])) {
      std::ranges::move(ReadJobs(rest, max_bytes - bytes_), std::back_inserter(answers));
    } else if (std::holds_alternative<ActorLookup>(rest[0])) {
      std::ranges::move(ReadActors(rest), std::back_inserter(answers));
    } else if (const auto* queue = std::get_if<QueueLookup>(rest.data())) {
      answers.push_back(ReadQueue(*queue));
    } else if (const auto* list = std::get_if<ListLookup>(rest.data())) {
      answers.push_back(SearchJobs(tables_, *list));
      // So that the lookups before it are answered without waiting for another search.
      return;
    } else if (const auto* actors = std::get_if<ActorsLookup>(rest.data())) {
      answers.push_back(SearchActors(tables_, *actors));
      bytes_ += kMaxBytesPerLookup;
    } else if (const auto* schedules = std::get_if<SchedulesLookup>(rest.data())) {
      answers.push_back(ReadSchedules(*schedules));
    } else if (const auto* history = std::get_if<HistoryLookup>(rest.data())) {
      answers.push_back(ReadHistory(*history));
    } else if (const auto* flow = std::get_if<FlowLookup>(rest.data())) {
      answers.push_back(ReadFlow(*flow));
    } else if (const auto* head = std::get_if<HeadLookup>(rest.data())) {
      answers.emplace_back().head = tables_.ReadHead(*head);
    } else if (const auto* groups = std::get_if<GroupsLookup>(rest.data())) {
      answers.push_back(ReadGroups(*groups));
    } else if (const auto* inbox = std::get_if<InboxLookup>(rest.data())) {
      answers.push_back(tables_.ReadInbox(*inbox));
    } else {
      answers.emplace_back();
    }
  }
}

void Reader::Load(std::span<const JobId> ids, Found& found) {
  std::vector<JobId> missing(ids.begin(), ids.end());
  AddRows(ids, kMaxJobId, [&](size_t index) -> Found& {
    missing[index] = 0;
    return found;
  });
  std::erase(missing, 0);
  AddFromRuns(missing, kMaxJobId, [&found](size_t) -> Found& { return found; });
  FillActors({&found, 1});
}

size_t Reader::AddRows(std::span<const JobId> ids, size_t max_bytes,
                       absl::FunctionRef<Found&(size_t)> answer_for) {
  size_t count = ids.size();
  size_t bytes = 0;
  tables_.ReadJobs(ids, max_bytes, [&](size_t index, std::string_view record) {
    Found& found = answer_for(index);
    if (JobRun row = tables_.ReadRun(record); row.count() > 1) {
      found.jobs.push_back(tables_.DecodeJob(row.TakeFront(1)));
    } else {
      tables_.Decode(record, found.jobs.emplace_back());
    }
    bytes += record.size();
    if (bytes > max_bytes) count = index + 1;
    const v1::JobSpec& spec = found.jobs.back().spec();
    const bool has_actor = !found.actors.empty() && found.actors.back().key() == spec.key() &&
                           found.actors.back().kind() == spec.kind();
    if (!spec.key().empty() && !has_actor) AddEmptyActor(spec.kind(), spec.key(), found);
  });
  bytes_ += bytes;
  return count;
}

size_t Reader::AddFromRuns(std::span<const JobId> ids, size_t max_bytes,
                           absl::FunctionRef<Found&(size_t)> answer_for) {
  std::vector<JobId> rows(ids.size());
  tables_.FindRuns(ids, [&rows](size_t index, JobId row) { rows[index] = row; });
  const size_t start_bytes = bytes_;
  std::string record;
  JobRun run;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (rows[i] == 0) continue;
    if (rows[i] != run.first()) {
      tables_.ReadJobs({&rows[i], 1}, 0,
                       [&record](size_t, std::string_view read) { record = read; });
      run = tables_.ReadRun(record);
      bytes_ += record.size();
    }
    if (const std::optional<JobRun> job = run.Only(ids[i])) {
      bytes_ += answer_for(i).jobs.emplace_back(tables_.DecodeJob(*job)).ByteSizeLong();
    }
    if (bytes_ - start_bytes > max_bytes) return i + 1;
  }
  return ids.size();
}

void Reader::FillActors(std::span<Found> answers, uint64_t max_state_bytes) {
  std::vector<internal::ActorRecord*> actors;
  for (Found& found : answers) {
    for (internal::ActorRecord& actor : found.actors) actors.push_back(&actor);
  }
  tables_.ReadActors(actors, max_state_bytes);
  for (const internal::ActorRecord* actor : actors) bytes_ += actor->state().size();
}

std::vector<Found> Reader::ReadJobs(std::span<const Lookup> lookups, size_t max_bytes) {
  std::vector<JobId> ids;
  for (const Lookup& lookup : lookups) {
    if (!std::holds_alternative<JobLookup>(lookup)) break;
    ids.push_back(std::get<JobLookup>(lookup).id);
  }
  std::vector<Found> answers(ids.size());
  answers.resize(AddRows(ids, max_bytes, [&](size_t index) -> Found& { return answers[index]; }));
  std::vector<size_t> places;
  std::vector<JobId> missing;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (!answers[i].jobs.empty() || ids[i] > kMaxJobId) continue;
    places.push_back(i);
    missing.push_back(ids[i]);
  }
  const size_t done = AddFromRuns(missing, max_bytes,
                                  [&](size_t index) -> Found& { return answers[places[index]]; });
  if (done < missing.size()) answers.resize(places[done]);
  const size_t limit = bytes_ + max_bytes;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].jobs.empty() && ids[i] <= kMaxJobId) FindInBlocks(ids[i], answers[i]);
    if (bytes_ > limit) answers.resize(i + 1);
  }
  FillActors(answers);
  return answers;
}

void Reader::FindInBlocks(JobId id, Found& found) {
  if (block_of_last_job_ != 0 && FindInBlock(block_of_last_job_, id, found)) return;
  // Jobs finish out of order, and on several kernels, so the ranges of archive blocks overlap. The
  // right one is nearly always among the last to start.
  const JobId earliest = EarliestBlockWith(id);
  std::optional<Tables::Block> block = tables_.LastBlock(earliest, id, id);
  while (block.has_value() && !FindInBlock(block->id, id, found)) {
    block = tables_.LastBlock(earliest, block->first_job - 1, id);
  }
}

bool Reader::FindInBlock(uint64_t block_id, JobId id, Found& found) {
  for (const JobRun& run : RunsOfBlock(block_id)) {
    if (const std::optional<JobRun> job = run.Only(id)) {
      bytes_ += found.jobs.emplace_back(tables_.DecodeJob(*job)).ByteSizeLong();
      block_of_last_job_ = block_id;
      return true;
    }
  }
  return false;
}

std::vector<Found> Reader::ReadActors(std::span<const Lookup> lookups) {
  // One of any size is read alone.
  const bool any_size = std::get<ActorLookup>(lookups[0]).any_size;
  std::vector<Found> answers;
  for (const Lookup& lookup : lookups) {
    const auto* actor = std::get_if<ActorLookup>(&lookup);
    if (actor == nullptr || (!answers.empty() && (any_size || actor->any_size))) break;
    AddEmptyActor(actor->kind, actor->key, answers.emplace_back());
  }
  FillActors(answers, any_size ? kMaxJobId : kSmallStateBytes);
  return answers;
}

Found Reader::ReadQueue(const QueueLookup& lookup) {
  Found found;
  std::vector<SortKey> sort_keys;
  std::vector<JobId> ids;
  size_t scanned = 0;
  const auto visit = [&](SortKey sort_key) {
    const bool ours = lookup.partitions[PartitionOf(sort_key.job)];
    if (++scanned > kMaxRowsScanned || (ours && ids.size() == lookup.limit)) {
      found.next = sort_key;
      return false;
    }
    if (ours) {
      sort_keys.push_back(sort_key);
      ids.push_back(sort_key.job);
    }
    return true;
  };
  tables_.ScanQueue(lookup.name, lookup.from, (lookup.limit + 1) * SpreadOf(lookup.partitions),
                    visit);
  RunScan runs(tables_, lookup);
  if (HasRunQueue(lookup.name)) found.next = runs.ReadUntil(found.next);
  ids.resize(std::ranges::lower_bound(sort_keys, found.next) - sort_keys.begin());
  const size_t count =
      AddRows(ids, kMaxBytesPerLookup, [&found](size_t) -> Found& { return found; });
  if (count < ids.size()) found.next = sort_keys[count];
  FillActors({&found, 1});
  found.runs = runs.Before(found.next);
  bytes_ += runs.bytes();
  return found;
}

Found Reader::ReadHistory(const HistoryLookup& lookup) {
  Found found;
  size_t bytes = 0;
  tables_.ReadHistory(lookup, kMaxBytesPerLookup,
                      [&](std::string_view key, std::string_view value) {
                        found.history.emplace_back(key, value);
                        bytes += value.size();
                      });
  found.more_history = found.history.size() == lookup.limit || bytes > kMaxBytesPerLookup;
  bytes_ += bytes;
  return found;
}

Found Reader::ReadFlow(const FlowLookup& lookup) {
  Found found;
  const size_t max_bytes = bytes_ + kMaxBytesPerLookup;
  tables_.ScanFlow(lookup.from, lookup.to, [&](std::string_view key, std::string_view value) {
    found.more_flow_rows = found.flow_rows.size() == lookup.limit || bytes_ >= max_bytes;
    if (found.more_flow_rows) return false;
    found.flow_rows.emplace_back(key, value);
    bytes_ += value.size();
    return true;
  });
  return found;
}

Found Reader::ReadGroups(const GroupsLookup& lookup) {
  Found found;
  std::string end = lookup.prefix;
  ++end.back();
  size_t rows = 0;
  const auto visit = [&](std::string_view name, SortKey sort_key) {
    const std::string_view group = name.substr(end.size());
    bytes_ += name.size();
    // The rest of the last queue is passed over, however long it is.
    const bool is_last = ++rows == kMaxGroupRowsScanned;
    if (is_last) found.next_group.emplace(group).push_back('\0');
    if (!is_last && !lookup.partitions[PartitionOf(sort_key.job)]) return;
    if (found.groups.empty() || found.groups.back().first != group) {
      found.groups.emplace_back(group, sort_key);
    }
  };
  tables_.ScanQueues(lookup.prefix + lookup.from, end, kMaxGroupRowsScanned, visit);
  return found;
}

Found Reader::ReadSchedules(const SchedulesLookup& lookup) {
  Found found;
  const size_t max_bytes = bytes_ + kMaxBytesPerLookup;
  tables_.ScanSchedules(lookup.from, [&](std::string_view name, std::string_view record) {
    if (bytes_ >= max_bytes) {
      found.next_schedule = name;
      return false;
    }
    tables_.Decode(record, found.schedules.emplace_back());
    bytes_ += record.size();
    return true;
  });
  return found;
}

const std::vector<JobRun>& Reader::RunsOfBlock(uint64_t block_id) {
  if (block_bytes_ > kMaxBlockBytesKept) {
    blocks_.clear();
    block_bytes_ = 0;
  }
  const auto [entry, is_new] = blocks_.try_emplace(block_id);
  ArchiveBlock& block = entry->second;
  if (!is_new) return block.runs;
  tables_.ReadBlock(block_id, [&block](std::string_view encoded) { block.encoded = encoded; });
  block.runs = tables_.RunsOf(block.encoded);
  block_bytes_ += block.encoded.size() + block.runs.size() * sizeof(JobRun);
  return block.runs;
}

}  // namespace gyre
