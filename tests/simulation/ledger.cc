#include "tests/simulation/ledger.h"

#include "absl/strings/str_cat.h"
#include "services/protocol/records.h"
#include "services/protocol/wire.h"

namespace gyre::simulation {
namespace {

template <typename Message>
Message Decoded(std::string_view encoded) {
  Message message;
  if (!Decode(encoded, message)) Violation("a commit is malformed");
  return message;
}

template <typename Visitor>
void ForEachIn(const internal::RunProgress& run, Visitor visit) {
  internal::Progress progress;
  progress.set_status(run.status());
  progress.set_attempts(run.attempts());
  for (uint32_t place = 0; place < run.jobs(); ++place) {
    progress.set_sort_key(run.sort_key() + (run.sort_keys_ascend() ? place : 0));
    visit(IdInRun(run.first_job(), place), progress);
  }
}

}  // namespace

// Field by field, since their order counts.
void Ledger::Take(std::string_view commit) {
  for (Fields fields(commit); fields.Next();) {
    switch (fields.field()) {
      case internal::Commit::kAcceptedFieldNumber: {
        const auto record = Decoded<internal::JobRecord>(fields.bytes());
        Accept(record.id(), record.spec(), record.progress());
        break;
      }
      case internal::Commit::kAcceptedRunsFieldNumber: {
        const auto run = Decoded<internal::RunRecord>(fields.bytes());
        ForEachIn(run.progress(),
                  [&](JobId id, const auto& each) { Accept(id, run.spec(), each); });
        break;
      }
      case internal::Commit::kProgressFieldNumber: {
        const auto progress = Decoded<internal::Progress>(fields.bytes());
        Change(progress.job(), progress);
        break;
      }
      case internal::Commit::kRunProgressFieldNumber:
        ForEachIn(Decoded<internal::RunProgress>(fields.bytes()),
                  [this](JobId id, const auto& each) { Change(id, each); });
        break;
      case internal::Commit::kFlowRowsFieldNumber:
        on_flow_row(Decoded<internal::FlowRow>(fields.bytes()));
        break;
      default:
        break;
    }
  }
}

const StoredJob& Ledger::job(JobId id) const {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) Violation("guarantee 1: job " + FormatJobId(id) + " is not on disk");
  return found->second;
}

void Ledger::Accept(JobId id, const v1::JobSpec& spec, const internal::Progress& progress) {
  jobs_.insert({id, {.id = id, .spec = spec, .accepted_ns = world_.now_ns()}});
  Change(id, progress);
}

void Ledger::Change(JobId id, const internal::Progress& progress) {
  const internal::Progress& before = job(id).progress;
  const v1::JobStatus status = progress.status();
  if (status == v1::JOB_STATUS_UNSPECIFIED) return;
  const bool running = status == v1::JOB_STATUS_RUNNING;
  const bool starts =
      running && (before.status() != status || before.sort_key() != progress.sort_key());
  StoredJob& stored = jobs_.at(id);
  Trace(
      absl::StrCat("the disk has ", stored.name(), " of '", stored.spec.group(), "' as ", status));
  stored.progress = progress;
  ++changes_;
  if (stored.begun_at == 0 && (running || status == v1::JOB_STATUS_SUCCEEDED)) {
    stored.begun_at = changes_;
  }
  if (!IsFinished(status)) {
    unfinished_.insert(id);
    stored.finished_at = 0;
  } else if (!stored.finished()) {
    unfinished_.erase(id);
    stored.finished_at = changes_;
    stored.finished_ns = world_.now_ns();
  }
  leased_.erase(id);
  if (running && !progress.has_start()) leased_.insert(id);
  if (starts) on_start(stored);
  if (status == v1::JOB_STATUS_QUEUED) on_queued(stored);
}

}  // namespace gyre::simulation
