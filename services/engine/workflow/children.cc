#include "services/engine/workflow/children.h"

#include <openssl/sha.h>

#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/engine/workflow/wakeup.h"
#include "services/protocol/history_keys.h"

namespace gyre {
namespace {

using Record = History::Record;
using internal::Notice;

constexpr size_t kDigestBytes = 16;

internal::EntryAddress AddressOf(const History& history, const Record& record) {
  internal::EntryAddress address;
  address.set_job(history.id());
  address.set_position(record.entry().position());
  address.set_ticket(record.ticket());
  return address;
}

Notice NoticeFrom(const History& history, const Record& record, JobId to) {
  Notice notice;
  notice.set_to(to);
  *notice.mutable_entry() = AddressOf(history, record);
  return notice;
}

JobId JobOf(const Record& record) { return ParseJobId(record.entry().job()).value_or(0); }

// Whatever was on its way about it is no longer news.
void Reopen(History& history, Record& record) {
  record.set_ticket(history.context.NextTick());
  record.clear_cancel();
  record.clear_cancelled_with_parent();
  record.clear_refusal();
  v1::Entry& entry = *record.mutable_entry();
  entry.set_status(v1::ENTRY_STATUS_PENDING);
  entry.clear_finished();
  entry.clear_error();
}

void Send(History& history, const Record& record, v1::JobSpec job) {
  const Partition from = PartitionOf(history.id());
  if (record.entry().type() != v1::ENTRY_TYPE_SIGNAL) {
    internal::OutboxMessage message;
    *message.mutable_job() = std::move(job);
    *message.mutable_parent() = AddressOf(history, record);
    return history.outbox.Post(from, std::move(message));
  }
  Notice notice = NoticeFrom(history, record, JobOf(record));
  if (record.has_scope()) *notice.mutable_scope() = record.scope();
  v1::SignalRequest& signal = *notice.mutable_signal();
  signal.set_name(record.entry().name());
  signal.set_payload(std::move(*job.mutable_payload()));
  signal.set_idempotency_key(
      absl::StrCat("gyre.signal/", FormatJobId(history.id()), "/", record.ticket()));
  history.outbox.Post(from, std::move(notice));
}

// The job that it had has expired or has undone its work, or it is a signal that was refused.
Task<> BeginAfresh(History& history, Record was) {
  Reached<"a child is begun afresh">();
  Record record = was;
  const uint32_t position = was.entry().position();
  if (was.entry().type() == v1::ENTRY_TYPE_CALL) {
    // Its caller will bring the payload.
    record.mutable_entry()->set_status(v1::ENTRY_STATUS_FAILED);
    record.set_refusal(kCallAgain);
    history.Replace(was, record);
    if (Follower* follower = history.follower()) follower->OnNews(position, /*ended=*/false);
    co_return;
  }
  const auto row = co_await history.FirstRow(SpecKey(position), KeyAfter(SpecKey(position)));
  // This throws if the job has restarted meanwhile.
  co_await history.Entry(position);
  v1::JobSpec job;
  if (!row.has_value() || !Decode(row->second, job)) {
    throw Refusal{absl::DataLossError("the store is damaged: a child's record cannot be read")};
  }
  if (history.job().status == v1::JOB_STATUS_SUCCEEDED) co_return;
  Reopen(history, record);
  // It may have been asked for since the retry, and then went to the old job.
  record.set_cancel(was.cancel());
  record.set_cancelled_with_parent(was.cancelled_with_parent());
  if (was.entry().type() == v1::ENTRY_TYPE_CHILD) record.mutable_entry()->clear_job();
  history.Replace(was, record);
  Send(history, record, std::move(job));
}

// A job that was called, and has been retried by hand, answers its caller's later attempts. Not so
// in a workflow, whose later entries may have followed from the failure.
bool Mends(const History& history, const v1::Entry& entry, const Notice::News& news) {
  return entry.type() == v1::ENTRY_TYPE_CALL && entry.status() != v1::ENTRY_STATUS_SUCCEEDED &&
         news.status() == v1::ENTRY_STATUS_SUCCEEDED &&
         history.workflow().entries() == history.workflow().calls();
}

void End(History& history, const Notice::News& news, Record& record) {
  v1::Entry& entry = *record.mutable_entry();
  SetTime(*entry.mutable_finished(), history.context.NowUs());
  entry.set_status(news.status());
  entry.set_error(news.error());
  record.set_refusal(news.refusal());
  record.set_attempts(news.attempts());
  if (news.status() != v1::ENTRY_STATUS_SUCCEEDED) return;
  if (history.workflow().bytes() >= kMaxHistoryBytes && !news.result().empty()) {
    entry.set_status(v1::ENTRY_STATUS_FAILED);
    return entry.set_error("it succeeded, but its result does not fit in a history of 256 MiB");
  }
  entry.set_result(news.result());
  if (record.spec_bytes() == 0) return;
  record.clear_spec_bytes();
  history.jobs.histories().Put(history.job(), SpecKey(entry.position()), {});
}

}  // namespace

void DescribeJob(const v1::JobSpec& job, v1::Entry& entry) {
  entry.set_kind(job.kind());
  entry.set_key(job.key());
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(job.payload().data()), job.payload().size(),
         digest.data());
  entry.mutable_payload_digest()->assign(digest.begin(), digest.begin() + kDigestBytes);
}

void BeginChild(History& history, Record& record, v1::JobSpec job) {
  Reopen(history, record);
  record.set_spec_bytes(job.ByteSizeLong());
  history.Append(record);
  history.jobs.histories().Put(history.job(), SpecKey(record.entry().position()),
                               job.SerializeAsString());
  Send(history, record, std::move(job));
}

void BeginCall(History& history, Record& record, internal::OutboxMessage call) {
  Reopen(history, record);
  record.mutable_entry()->clear_job();
  *call.mutable_parent() = AddressOf(history, record);
  history.outbox.Post(PartitionOf(history.id()), std::move(call));
}

void SendCancel(History& history, const Record& record, internal::Cancel how) {
  if (JobOf(record) == 0) return;
  Notice notice = NoticeFrom(history, record, JobOf(record));
  notice.set_cancel(how);
  history.outbox.Post(PartitionOf(history.id()), std::move(notice));
}

void CancelChild(History& history, Record record, internal::Cancel how, bool with_parent) {
  if (record.entry().type() != v1::ENTRY_TYPE_CHILD || HasEnded(record.entry()) ||
      record.cancel() >= how) {
    return;
  }
  const Record was = record;
  if (record.cancel() == internal::CANCEL_NONE) record.set_cancelled_with_parent(with_parent);
  record.set_cancel(how);
  history.Replace(was, record);
  SendCancel(history, record, how);
}

void ReviveChild(History& history, const Record& was) {
  Record record = was;
  Reopen(history, record);
  history.Replace(was, record);
  const bool has_job = was.entry().type() != v1::ENTRY_TYPE_SIGNAL && JobOf(was) != 0;
  Notice notice = NoticeFrom(history, record, has_job ? JobOf(was) : history.id());
  has_job ? notice.set_retry(true) : notice.mutable_news()->set_replace(true);
  history.outbox.Post(PartitionOf(history.id()), std::move(notice));
}

Task<> TakeNews(History& history, const Notice& notice) {
  const uint32_t position = notice.entry().position();
  if (position >= history.workflow().entries()) co_return;
  const Record was = co_await history.Entry(position);
  LiveJob& job = history.job();
  if (job.status == v1::JOB_STATUS_SUCCEEDED || was.ticket() != notice.entry().ticket()) co_return;
  const Notice::News& news = notice.news();
  if (HasEnded(was.entry())) Reached<"a child's news comes after its ending">();
  if (HasEnded(was.entry()) && !Mends(history, was.entry(), news)) co_return;
  if (news.replace()) co_return co_await BeginAfresh(history, was);

  Record record = was;
  if (news.job() != 0) WriteJobId(news.job(), *record.mutable_entry()->mutable_job());
  // The job has been retried since it was cancelled, and before this child had ended.
  if (news.status() == v1::ENTRY_STATUS_CANCELLED && was.cancelled_with_parent() &&
      !history.workflow().cancelling() && job.status != v1::JOB_STATUS_CANCELLED) {
    Reached<"a cancelled child is revived">();
    history.Replace(was, record);
    ReviveChild(history, record);
    if (Follower* follower = history.follower()) follower->OnNews(position, /*ended=*/false);
    co_return;
  }
  const bool ends = news.status() != v1::ENTRY_STATUS_PENDING;
  if (!ends && JobOf(was) != 0) co_return;
  if (ends) End(history, news, record);
  if (!ends && was.cancel() != internal::CANCEL_NONE) {
    Reached<"a child is cancelled before it has an id">();
    SendCancel(history, record, was.cancel());
  }
  const bool wakes = ends && job.status == kWaiting &&
                     WakesOnEnding(*history.mutable_workflow().mutable_wakeup(), position);
  history.Replace(was, record);
  if (wakes) history.lifecycle.FallDue(job);
  if (Follower* follower = history.follower()) follower->OnNews(position, ends);
}

}  // namespace gyre
