#include "services/engine/workflow/recording.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/engine/workflow/children.h"
#include "services/engine/workflow/waits.h"

namespace gyre {
namespace {

using Record = History::Record;

constexpr size_t kMaxEncodingBytes = 32;
constexpr int kMaxSignalsAwaited = 64;
constexpr uint64_t kEndOfYear9999Us = uint64_t{kEndOfYear9999} * 1'000'000;

template <typename... Parts>
void Require(bool holds, const Parts&... parts) {
  if (!holds) throw Refusal{absl::InvalidArgumentError(absl::StrCat(parts...))};
}

bool IsEntryName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxEntryNameBytes && IsUtf8(name);
}

void CheckEntryName(const std::string& name) {
  if (IsEntryName(name)) return;
  Require(false, "the name ", Quoted(name), " is not 1 to ", kMaxEntryNameBytes, " bytes of UTF-8");
}

void CheckPayload(const History& history, const std::string& payload) {
  const size_t limit = history.context.settings.limits.max_payload_bytes;
  Require(payload.size() <= limit, "the payload has ", payload.size(), " bytes, over the limit of ",
          limit, "; the server's --max-payload raises it");
}

// `record` has its type and its name, or is the step's pending entry.
void DescribeTry(History& history, const v1::NewEntry::Step& step, Record& record) {
  Require(step.status() >= v1::ENTRY_STATUS_PENDING && step.status() <= v1::ENTRY_STATUS_FAILED,
          "a step's status must be pending, succeeded or failed");
  Require(step.encoding().size() <= kMaxEncodingBytes, "a step's encoding is over the limit of ",
          kMaxEncodingBytes, " bytes");
  v1::Entry& entry = *record.mutable_entry();
  const size_t limit = history.context.settings.limits.max_payload_bytes;
  entry.set_status(step.status());
  if (step.status() != v1::ENTRY_STATUS_SUCCEEDED) {
    entry.set_failures(entry.failures() + 1);
    entry.set_error(ErrorText(step.error()));
  } else if (step.result().size() > limit) {
    entry.set_status(v1::ENTRY_STATUS_FAILED);
    entry.set_error(absl::StrCat("the step's value has ", step.result().size(),
                                 " bytes, over the limit of ", limit,
                                 "; the server's --max-payload raises it"));
  } else {
    entry.clear_error();
    if (!step.result().empty()) entry.set_result(step.result());
    if (!step.encoding().empty()) entry.set_encoding(step.encoding());
  }
  if (!HasEnded(entry)) return;
  SetTime(*entry.mutable_finished(), history.context.NowUs());
  history.Renew();
}

Task<> ReplaceStep(History& history, const v1::NewEntry::Step& step, Record& record) {
  const Record was = co_await history.Entry(step.position());
  Require(was.entry().type() == v1::ENTRY_TYPE_STEP && !HasEnded(was.entry()), "entry ",
          step.position(), " is not a pending step");
  v1::Entry& entry = *record.mutable_entry();
  entry.set_position(step.position());
  entry.set_failures(was.entry().failures());
  *entry.mutable_started() = was.entry().started();
  DescribeTry(history, step, record);
  history.Replace(was, record);
}

Task<> AddWait(History& history, const v1::NewEntry& wanted, Record& record) {
  v1::Entry& entry = *record.mutable_entry();
  const bool has_timer = wanted.timer_case() != v1::NewEntry::TIMER_NOT_SET;
  if (has_timer) {
    const uint64_t due_us = wanted.has_at() ? MicrosOf(wanted.at())
                                            : history.context.NowUs() + MicrosOf(wanted.delay());
    Require(due_us <= kEndOfYear9999Us, "the timer is due past the year 9999");
    SetTime(*entry.mutable_due(), due_us);
  }
  if (wanted.type() == v1::ENTRY_TYPE_RECEIVE) entry.add_signals(wanted.name());
  if (wanted.type() == v1::ENTRY_TYPE_FIRST) {
    Require(wanted.signals_size() <= kMaxSignalsAwaited &&
                std::cmp_less_equal(wanted.children_size(), kMaxOpenEntries),
            "a wait is over the limit of ", kMaxSignalsAwaited, " signals or ", kMaxOpenEntries,
            " children");
    std::ranges::for_each(wanted.signals(), CheckEntryName);
    *entry.mutable_signals() = wanted.signals();
    const std::vector<uint32_t> children = Ascending(wanted.children());
    entry.mutable_children()->Add(children.begin(), children.end());
    bool can_end = has_timer || !entry.signals().empty() || children.empty();
    const auto is_child = [&](const Record& each) {
      can_end = can_end || !IsBehindOwnKey(history, each.entry());
      Require(each.entry().type() == v1::ENTRY_TYPE_CHILD, "entry ", each.entry().position(),
              " is not a child");
      return true;
    };
    co_await history.ForEach(children, is_child);
    if (!can_end) ThrowCycle("each of its children");
  }
  Require(has_timer || !entry.signals().empty() || !entry.children().empty(), "the wait ",
          Quoted(wanted.name()), " has nothing to wait for");
  entry.set_status(v1::ENTRY_STATUS_PENDING);
  record.set_signals_before(history.workflow().signals());
  history.Renew();
  history.Append(record);
}

void AddChild(History& history, const v1::NewEntry& wanted, Record& record) {
  v1::Entry& entry = *record.mutable_entry();
  v1::JobSpec job;
  if (wanted.type() == v1::ENTRY_TYPE_CHILD) {
    job = CheckedChild(history, wanted.job(), "a child");
    DescribeJob(job, entry);
    entry.set_detached(wanted.detached());
  } else {
    const std::optional<JobId> to = ParseJobId(wanted.to());
    Require(to.value_or(0) != 0, "there is no job ", Quoted(wanted.to()),
            ": an id has 16 hexadecimal digits");
    CheckPayload(history, wanted.payload());
    WriteJobId(to.value_or(0), *entry.mutable_job());
    job.set_payload(wanted.payload());
    if (const v1::Scope* scope = ScopeOf(history.caller)) *record.mutable_scope() = *scope;
  }
  history.Renew();
  BeginChild(history, record, std::move(job));
  // It was on its way when the job was asked to end.
  if (history.MustBeTold() && !wanted.detached()) {
    CancelChild(history, record, internal::CANCEL_ASK, /*with_parent=*/true);
  }
}

void AddCancel(History& history, Record& record) {
  Require(history.MustBeTold(), "the job has not been asked to end, or has been told already");
  v1::Entry& entry = *record.mutable_entry();
  entry.set_status(v1::ENTRY_STATUS_SUCCEEDED);
  *entry.mutable_finished() = entry.started();
  history.mutable_workflow().set_cancelled_at(entry.name());
  history.Renew();
  history.Append(record);
}

Record Begin(History& history, uint32_t number, const v1::NewEntry& wanted) {
  if (wanted.type() != v1::ENTRY_TYPE_CHILD || !wanted.name().empty()) {
    CheckEntryName(wanted.name());
  }
  if (wanted.type() != v1::ENTRY_TYPE_STEP || !wanted.step().has_position()) {
    CheckRoom(history, wanted.type());
  }
  Record record;
  record.set_attempt(history.follower()->attempt);
  record.set_number(number);
  v1::Entry& entry = *record.mutable_entry();
  entry.set_type(wanted.type());
  entry.set_name(wanted.name());
  entry.set_occurrence(wanted.occurrence());
  entry.set_parallel(wanted.parallel());
  const uint64_t now_us = history.context.NowUs();
  SetTime(*entry.mutable_started(), now_us - std::min(now_us, MicrosOf(wanted.step().took())));
  return record;
}

}  // namespace

void CheckRoom(const History& history, v1::EntryType type) {
  const internal::Workflow& workflow = history.workflow();
  // A step has run by now, on the word that there was room. Others may have run beside it.
  const uint64_t tenths = type == v1::ENTRY_TYPE_STEP ? 11 : 10;
  if (type != v1::ENTRY_TYPE_CANCEL && (workflow.entries() >= kMaxEntries / 10 * tenths ||
                                        workflow.bytes() * 10 >= kMaxHistoryBytes * tenths)) {
    throw Refusal{absl::OutOfRangeError(
        "the history is at its limit of 100,000 entries or 256 MiB; a job that goes on for ever "
        "must restart now and then")};
  }
  if (EndsWithNews(type) && workflow.open() >= kMaxOpenEntries) {
    throw Refusal{absl::ResourceExhaustedError(absl::StrCat(
        "the job is at its limit of ", kMaxOpenEntries, " children and calls in progress"))};
  }
}

v1::JobSpec CheckedChild(const History& history, v1::JobSpec job, const char* what) {
  Require(job.idempotency_key().empty(), what, " cannot have an idempotency key");
  Require(!job.has_debounce(), what, " cannot be debounced");
  Inherit(history.job().spec(), job);
  absl::Status status = CheckJob(job, history.context.settings.limits);
  status.Update(Confine(ScopeOf(history.caller), job));
  if (!status.ok()) throw Refusal{std::move(status)};
  return job;
}

bool RecordPlainStep(History& history, const NewStep& step, Record& record) {
  if (!IsEntryName(step.name) || step.encoding.size() > kMaxEncodingBytes ||
      IsFull(history.workflow()) ||
      step.result.size() > history.context.settings.limits.max_payload_bytes ||
      !history.follower()->recorded.try_emplace(step.number, history.workflow().entries()).second) {
    return false;
  }
  record.set_attempt(history.follower()->attempt);
  record.set_number(step.number);
  v1::Entry& entry = *record.mutable_entry();
  entry.set_type(v1::ENTRY_TYPE_STEP);
  entry.set_status(v1::ENTRY_STATUS_SUCCEEDED);
  entry.set_name(step.name);
  entry.set_occurrence(step.occurrence);
  entry.set_parallel(step.parallel);
  entry.set_result(step.result);
  entry.set_encoding(step.encoding);
  const uint64_t now_us = history.context.NowUs();
  SetTime(*entry.mutable_started(), now_us - std::min(now_us, step.took_us));
  SetTime(*entry.mutable_finished(), now_us);
  history.Renew();
  history.Append(record);
  return true;
}

Task<v1::Entry> WithChildId(History& history, v1::Entry entry) {
  while (entry.type() == v1::ENTRY_TYPE_CHILD && entry.job().empty() && !HasEnded(entry)) {
    // It may have changed while this waited for another.
    Record record = co_await history.Entry(entry.position());
    entry = std::move(*record.mutable_entry());
    if (!entry.job().empty() || HasEnded(entry)) break;
    Future<absl::Status> changed;
    history.follower()->Await(entry.position(), changed.resolver());
    co_await history.Pause(changed);
  }
  co_return entry;
}

Task<v1::Entry> RecordEntry(History& history, uint32_t number, const v1::NewEntry& wanted) {
  co_await history.Follow(/*calls=*/false);
  Record record;
  if (const auto known = history.follower()->recorded.find(number);
      known != history.follower()->recorded.end()) {
    Reached<"an operation is sent again">();
    const uint32_t position = known->second;
    record = co_await history.Entry(position);
  } else {
    record = Begin(history, number, wanted);
    switch (wanted.type()) {
      case v1::ENTRY_TYPE_STEP:
        if (wanted.step().has_position()) {
          co_await ReplaceStep(history, wanted.step(), record);
        } else {
          DescribeTry(history, wanted.step(), record);
          history.Append(record);
        }
        break;
      case v1::ENTRY_TYPE_SLEEP:
      case v1::ENTRY_TYPE_RECEIVE:
      case v1::ENTRY_TYPE_FIRST:
        co_await AddWait(history, wanted, record);
        break;
      case v1::ENTRY_TYPE_CHILD:
      case v1::ENTRY_TYPE_SIGNAL:
        AddChild(history, wanted, record);
        break;
      case v1::ENTRY_TYPE_CANCEL:
        AddCancel(history, record);
        break;
      default:
        Require(false, "an entry of type ", wanted.type(), " cannot be recorded");
    }
    history.follower()->recorded[number] = record.entry().position();
  }
  if (IsSettledHere(record.entry())) co_await Settle(history, record);
  if (record.entry().type() != v1::ENTRY_TYPE_CHILD) co_return std::move(*record.mutable_entry());
  co_return co_await WithChildId(history, std::move(*record.mutable_entry()));
}

}  // namespace gyre
