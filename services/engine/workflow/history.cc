#include "services/engine/workflow/history.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/lease_key.h"

namespace gyre {
namespace {

// About a millisecond's work.
constexpr size_t kEntriesPerPage = 1024;

[[noreturn]] void ThrowDamaged(JobId job, uint32_t position) {
  throw Refusal{absl::DataLossError(absl::StrCat("the store is damaged: entry ", position,
                                                 " of job ", FormatJobId(job), " cannot be read"))};
}

History::Record DecodeEntry(JobId job, uint32_t position, std::string_view encoded) {
  History::Record record;
  if (!Decode(encoded, record) || record.entry().position() != position) {
    ThrowDamaged(job, position);
  }
  return record;
}

}  // namespace

bool EndsWithNews(v1::EntryType type) {
  return type == v1::ENTRY_TYPE_CHILD || type == v1::ENTRY_TYPE_CALL ||
         type == v1::ENTRY_TYPE_SIGNAL;
}

bool IsOpen(const v1::Entry& entry) { return !HasEnded(entry) && EndsWithNews(entry.type()); }

v1::HistoryState StateOf(const internal::Workflow& workflow) {
  v1::HistoryState state;
  state.set_entries(workflow.entries());
  state.set_named(workflow.named());
  state.set_generation(workflow.generation());
  state.set_full(IsFull(workflow));
  state.set_cancelling(workflow.cancelling());
  if (!workflow.cancelled_at().empty()) state.set_cancelled_at(workflow.cancelled_at());
  return state;
}

History::History(const WorkflowTools& tools, Locks& locks, JobId id, std::optional<uint64_t> run,
                 Callback under_way)
    : WorkflowTools(tools), locks_(locks), id_(id), run_(run), under_way_(std::move(under_way)) {}

History::~History() {
  if (locked_) locks_.Release(id_);
}

Task<> History::Open() {
  if (!locks_.TryTake(id_)) {
    Future<absl::Status> taken;
    locks_.Await(id_, taken.resolver());
    (co_await taken).IgnoreError();
  }
  locked_ = true;
  co_await Fetch();
  context.committer.Boundary();
}

Task<> History::Pause(Future<absl::Status>& woken) {
  if (under_way_ != nullptr) std::exchange(under_way_, nullptr)();
  locked_ = false;
  locks_.Release(id_);
  (co_await woken).IgnoreError();
  co_await Open();
}

Task<> History::Fetch() {
  while (true) {
    job_ = jobs.FindJob(id_);
    // A job that is running is in memory.
    if (run_.has_value() && (job_ == nullptr || !job_->IsRun(*run_))) {
      throw Refusal{absl::AbortedError(kLeaseEnded)};
    }
    if (job_ != nullptr && job_->status != v1::JOB_STATUS_UNSPECIFIED &&
        (run_.has_value() || lifecycle.CanFinish(*job_))) {
      co_return;
    }
    Future<absl::Status> fetched;
    lifecycle.WhenFinishable(
        id_, [resolve = fetched.resolver()](const auto& job) mutable { resolve(job.status()); });
    if (absl::Status status = co_await fetched; !status.ok()) throw Refusal{std::move(status)};
  }
}

Follower* History::follower() const {
  return job_->run != nullptr ? static_cast<Follower*>(job_->run->companion.get()) : nullptr;
}

void History::AddFollower() {
  // The number of a run in a kernel would come again in the next kernel.
  const bool leased = job_->progress().status() == v1::JOB_STATUS_RUNNING &&
                      job_->progress().sort_key() == job_->run->number();
  job_->run->companion =
      std::make_unique<Follower>(leased ? job_->run->number() : context.NextTick());
  follower()->knows_own = workflow().attempt() != follower()->attempt;
  follower()->knows_calls = workflow().calls() == 0;
}

bool History::OpenAtOnce(LiveJob& job) {
  locked_ = locks_.TryTake(id_);
  if (!locked_) return false;
  job_ = &job;
  if (follower() == nullptr) AddFollower();
  context.committer.Boundary();
  return follower()->knows_own;
}

Task<> History::Follow(bool calls) {
  if (follower() == nullptr) AddFollower();
  if (follower()->knows_own && (!calls || follower()->knows_calls)) co_return;
  const auto learn = [this](const Record& record) {
    follower()->Learn(record);
    return true;
  };
  Reached<"a new owner learns an attempt's entries">();
  co_await ForEach(learn);
  follower()->knows_own = follower()->knows_calls = true;
}

Task<Histories::Page> History::Read(HistoryLookup lookup) {
  Future<absl::StatusOr<Histories::Page>> read;
  jobs.histories().Read(*job_, std::move(lookup), read.resolver());
  absl::StatusOr<Histories::Page> page = co_await read;
  co_await Fetch();
  if (!page.ok()) throw Refusal{page.status()};
  co_return *std::move(page);
}

Task<std::optional<std::pair<std::string, std::string>>> History::FirstRow(std::string from,
                                                                           std::string to) {
  while (true) {
    HistoryLookup lookup{id_, from, to, 1};
    Histories::Page page = co_await Read(std::move(lookup));
    if (!page.rows.empty()) co_return std::move(page.rows.front());
    if (!page.next.has_value()) co_return std::nullopt;
    from = *std::move(page.next);
  }
}

void History::CheckGeneration() {
  const uint32_t now = workflow().generation();
  if (std::exchange(generation_, now).value_or(now) != now) throw Restarted();
}

Task<History::Record> History::Entry(uint32_t position) {
  std::vector<Record> page = co_await Page(position, 1);
  if (page.empty()) {
    throw Refusal{absl::InvalidArgumentError(absl::StrCat("the history has no entry ", position))};
  }
  co_return std::move(page.front());
}

Task<std::vector<History::Record>> History::Page(uint32_t from, size_t limit) {
  CheckGeneration();
  std::vector<Record> records;
  if (from >= workflow().entries()) co_return records;
  limit = std::min({limit, kEntriesPerPage, size_t{workflow().entries() - from}});
  if (const std::string* row =
          limit == 1 ? jobs.histories().FindChanged(id_, EntryKey(from)) : nullptr) {
    records.push_back(DecodeEntry(id_, from, *row));
    co_return records;
  }
  HistoryLookup lookup{id_, EntryKey(from), EntryKey(from + limit), limit};
  const Histories::Page page = co_await Read(std::move(lookup));
  CheckGeneration();
  if (page.rows.empty()) ThrowDamaged(id_, from);
  for (const auto& [key, value] : page.rows) records.push_back(DecodeEntry(id_, from++, value));
  co_return records;
}

Task<> History::ForEach(Visitor visit) {
  for (uint32_t next = 0; next < workflow().entries();) {
    std::vector<Record> page = co_await Page(next, kEntriesPerPage);
    next += page.size();
    if (!std::ranges::all_of(page, visit)) co_return;
  }
  CheckGeneration();
}

Task<> History::ForEach(const std::vector<uint32_t>& positions, Visitor visit) {
  if (!positions.empty() && positions.back() >= workflow().entries()) {
    co_await Entry(positions.back());
  }
  for (auto next = positions.begin(); next != positions.end();) {
    // As far as the last one that a page could reach.
    const uint32_t last = *(std::lower_bound(next, positions.end(), *next + kEntriesPerPage) - 1);
    std::vector<Record> page = co_await Page(*next, last - *next + 1);
    for (Record& record : page) {
      if (record.entry().position() != *next) continue;
      ++next;
      if (!visit(record)) co_return;
    }
  }
}

void History::Count(const Record& record, int change, internal::Workflow& workflow) {
  const v1::Entry& entry = record.entry();
  const auto bytes = static_cast<int64_t>(entry.ByteSizeLong() + record.spec_bytes());
  workflow.set_bytes(workflow.bytes() + change * bytes);
  if (entry.type() == v1::ENTRY_TYPE_CALL) workflow.set_calls(workflow.calls() + change);
  if (!entry.name().empty()) workflow.set_named(workflow.named() + change);
  if (IsOpen(entry)) workflow.set_open(workflow.open() + change);
}

void History::Append(Record& record) {
  record.mutable_entry()->set_position(workflow().entries());
  Write(record);
  mutable_workflow().set_entries(workflow().entries() + 1);
  jobs.Rewrite(*job_);
}

void History::Replace(const Record& was, const Record& record) {
  Count(was, -1, mutable_workflow());
  Write(record);
  jobs.Rewrite(*job_);
}

void History::Write(const Record& record) {
  jobs.histories().Put(*job_, EntryKey(record.entry().position()), record.SerializeAsString());
  Count(record, 1, mutable_workflow());
  if (const Follower* attempt = follower(); attempt && attempt->attempt == record.attempt()) {
    mutable_workflow().set_attempt(record.attempt());
  }
}

void History::Truncate(uint32_t position, const internal::Workflow& gone) {
  jobs.histories().EraseEntries(*job_, position);
  internal::Workflow& left = mutable_workflow();
  left.set_entries(position);
  left.set_bytes(left.bytes() - gone.bytes());
  left.set_calls(left.calls() - gone.calls());
  left.set_named(left.named() - gone.named());
  left.set_open(left.open() - gone.open());
}

void History::Renew() {
  job_->progress().clear_attempts();
  Acquit(job_->progress());
  if (job_->run != nullptr) job_->run->Renew(context.NowNs());
}

}  // namespace gyre
