#include "services/engine/workflow/interventions.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/engine/workflow/children.h"

namespace gyre {
namespace {

using Record = History::Record;

void Check(absl::Status status) {
  if (!status.ok()) throw Refusal{std::move(status)};
}

const std::string& NameOf(const v1::Entry& entry) {
  return entry.name().empty() ? entry.kind() : entry.name();
}

bool IsOwnChildInProgress(const v1::Entry& entry) {
  return entry.type() == v1::ENTRY_TYPE_CHILD && !HasEnded(entry) && !entry.detached();
}

bool FellWithParent(const Record& record) {
  return record.cancelled_with_parent() && record.entry().status() == v1::ENTRY_STATUS_CANCELLED;
}

void Revive(History& history, const Record& was) {
  const v1::EntryType type = was.entry().type();
  if (type != v1::ENTRY_TYPE_STEP && type != v1::ENTRY_TYPE_RECEIVE) {
    return ReviveChild(history, was);
  }
  Record record = was;
  v1::Entry& entry = *record.mutable_entry();
  if (entry.has_due()) {
    const uint64_t now_us = history.context.NowUs();
    SetTime(*entry.mutable_due(),
            now_us + Micros(ToDuration(entry.due()) - ToDuration(entry.started())));
    SetTime(*entry.mutable_started(), now_us);
    record.set_signals_before(history.workflow().signals());
  }
  entry.set_status(v1::ENTRY_STATUS_PENDING);
  entry.clear_finished();
  entry.clear_failures();
  entry.clear_error();
  history.Replace(was, record);
}

void ForgetCancellation(History& history) {
  history.mutable_workflow().clear_cancelling();
  history.mutable_workflow().clear_cancelled_at();
}

// Looks through the history of a job that has failed or been cancelled for what is to run again.
class RetryPlan {
 public:
  explicit RetryPlan(const LiveJob& job)
      : cancelled_(job.status == v1::JOB_STATUS_CANCELLED),
        undid_work_(!cancelled_ && job.progress().workflow().undid_work()),
        causes_(job.progress().workflow().causes().begin(),
                job.progress().workflow().causes().end()) {
    if (!job.progress().errors().empty()) error_ = job.progress().errors().rbegin()->error();
  }

  bool operator()(Record& record) {
    const v1::Entry& entry = record.entry();
    if (cancel.has_value() || ToDuration(entry.started()) > call_failed_) undid_work_ = true;
    if (cancelled_ && entry.type() == v1::ENTRY_TYPE_CANCEL) {
      turning_point_ = absl::StrCat("--position ", entry.position());
      cancel = std::move(record);
    } else if (cancelled_ ? FellWithParent(record) : IsCause(entry)) {
      if (turning_point_.empty()) turning_point_ = "--to " + Quoted(NameOf(entry));
      if (entry.type() == v1::ENTRY_TYPE_CALL) {
        call_failed_ = std::min(call_failed_, ToDuration(entry.finished()));
      }
      again.push_back(std::move(record));
    } else if (entry.type() == v1::ENTRY_TYPE_STEP && !HasEnded(entry)) {
      again.push_back(std::move(record));
    }
    return true;
  }

  void CheckNothingUndone(JobId job) const {
    if (!undid_work_ || turning_point_.empty()) return;
    throw Refusal{absl::FailedPreconditionError(absl::StrCat(
        "job ", FormatJobId(job), " went on after ",
        cancelled_ ? "it was cancelled" : "its failure",
        ", and may have undone earlier work; see `gyre history`, and `gyre rewind` to the first "
        "entry whose work was undone. Only if none was is ",
        turning_point_, " enough"))};
  }

  std::vector<Record> again;
  std::optional<Record> cancel;

 private:
  // A released worker names no causes, but its error has the id of a call that failed.
  bool IsCause(const v1::Entry& entry) const {
    if (!HasEnded(entry) || entry.status() == v1::ENTRY_STATUS_SUCCEEDED) return false;
    return causes_.contains(entry.position()) ||
           (entry.type() == v1::ENTRY_TYPE_CALL && !entry.job().empty() &&
            absl::StrContains(error_, entry.job()));
  }

  const bool cancelled_;
  bool undid_work_;
  const absl::flat_hash_set<uint32_t> causes_;
  std::string error_;
  absl::Duration call_failed_ = absl::InfiniteDuration();
  std::string turning_point_;
};

Task<uint32_t> FindEntry(History& history, const v1::RewindRequest& request) {
  std::optional<uint32_t> found;
  if (request.has_position()) {
    if (request.position() < history.workflow().entries()) found = request.position();
  } else {
    const auto note = [&](const Record& record) {
      if (NameOf(record.entry()) == request.to()) found = record.entry().position();
      return true;
    };
    co_await history.ForEach(note);
  }
  if (found.has_value()) co_return *found;
  throw Refusal{absl::NotFoundError(
      absl::StrCat("the history of job ", FormatJobId(history.id()), " has no entry ",
                   request.has_position() ? absl::StrCat(request.position()) : Quoted(request.to()),
                   "; `gyre history` lists them"))};
}

}  // namespace

Task<bool> CancelWorkflow(History& history, bool force) {
  const internal::Cancel how = force ? internal::CANCEL_FORCE : internal::CANCEL_ASK;
  std::vector<Record> children;
  const auto collect = [&](Record& record) {
    if (IsOwnChildInProgress(record.entry()) && record.cancel() < how) {
      children.push_back(std::move(record));
    }
    return true;
  };
  if (history.workflow().open() > 0) co_await history.ForEach(collect);
  LiveJob& job = history.job();
  // Children that it has had since it was first asked are how it undoes its work.
  if (!force && (job.status == v1::JOB_STATUS_CANCELLED ||
                 (history.workflow().cancelling() && !IsFinished(job.status)))) {
    co_return false;
  }
  if (force || history.workflow().named() == 0 || IsFinished(job.status)) {
    Check(history.lifecycle.Cancel(job));
  } else {
    history.lifecycle.AskToEnd(job);
    if (Follower* follower = history.follower()) follower->OnCancelling();
  }
  for (Record& child : children) CancelChild(history, std::move(child), how, /*with_parent=*/true);
  co_return !children.empty();
}

Task<> RetryWorkflow(History& history, const internal::EntryAddress* parent) {
  const v1::JobStatus status = history.job().status;
  if (status != v1::JOB_STATUS_FAILED && status != v1::JOB_STATUS_CANCELLED) {
    co_return Check(history.lifecycle.Retry(history.job()));
  }
  RetryPlan plan(history.job());
  const auto visit = [&plan](Record& record) { return plan(record); };
  co_await history.ForEach(visit);
  LiveJob& job = history.job();
  if (job.status != status) throw Restarted();
  plan.CheckNothingUndone(job.id());
  Check(history.lifecycle.CheckKind(*job.kind));

  if (!plan.again.empty()) Reached<"a retry revives entries">();
  for (const Record& record : plan.again) Revive(history, record);
  if (plan.cancel.has_value()) {
    internal::Workflow gone;
    History::Count(*plan.cancel, 1, gone);
    history.Truncate(plan.cancel->entry().position(), gone);
  }
  if (status == v1::JOB_STATUS_CANCELLED && job.progress().has_workflow()) {
    ForgetCancellation(history);
  }
  if (parent != nullptr) *job.progress().mutable_parent() = *parent;
  Check(history.lifecycle.Retry(job));
}

Task<> RewindWorkflow(History& history, const v1::RewindRequest& request, uint64_t nonce) {
  if (nonce != 0 && history.workflow().rewind() == nonce) {
    Reached<"a rewind comes again">();
    co_return;
  }
  const uint32_t position = co_await FindEntry(history, request);
  internal::Workflow gone;
  std::vector<Record> orphans;
  std::vector<Record> fallen;
  bool keeps_cancel = false;
  const auto sort = [&](Record& record) {
    if (record.entry().position() >= position) {
      History::Count(record, 1, gone);
      if (IsOwnChildInProgress(record.entry())) orphans.push_back(std::move(record));
    } else if (record.entry().type() == v1::ENTRY_TYPE_CANCEL) {
      keeps_cancel = true;
    } else if (FellWithParent(record)) {
      fallen.push_back(std::move(record));
    }
    return true;
  };
  co_await history.ForEach(sort);
  LiveJob& job = history.job();
  if (job.status == v1::JOB_STATUS_SUCCEEDED) {
    throw Refusal{absl::FailedPreconditionError(
        absl::StrCat("job ", FormatJobId(job.id()), " has succeeded, so it cannot be rewound"))};
  }
  Check(history.lifecycle.CheckKind(*job.kind));

  if (std::ranges::any_of(orphans, [](const Record& each) { return each.entry().job().empty(); })) {
    throw Refusal{absl::UnavailableError("one of the job's children is being started; try again")};
  }

  for (const Record& orphan : orphans) SendCancel(history, orphan, internal::CANCEL_ASK);
  history.Truncate(position, gone);
  if (!keeps_cancel) {
    ForgetCancellation(history);
    for (const Record& record : fallen) Revive(history, record);
  }
  history.mutable_workflow().set_rewind(nonce);
  history.lifecycle.Rewind(job);
}

}  // namespace gyre
