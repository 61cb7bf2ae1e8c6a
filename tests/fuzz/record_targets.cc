// Stored records, from journals and tables.

#include "services/protocol/job_run.h"
#include "services/store/checkpoint/block_eraser.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/error.h"
#include "services/store/journal/net_effect.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

using namespace std::string_literals;

// Only damage makes a store refuse a record.
bool Intact(const absl::Status& status) {
  Require(status.ok() || absl::IsDataLoss(status));
  return status.ok();
}

// What is left of a block can be read, and no longer has the job that was erased.
bool ArchiveBlock(const std::string& input) {
  const BlockEraser eraser({MakeJobId(6, 0)});
  const auto erase = [&eraser](const std::string& block) {
    return CatchStoreErrors([&] { return eraser.Erase("", block); });
  };
  const auto kept = erase(input);
  if (!Intact(kept.status()) || !kept->has_value()) return false;
  const auto again = erase((*kept)->jobs);
  Require(again.ok() && !again->has_value());
  return true;
}

bool JournalRecord(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  NetEffect effect;
  if (!effect.Add(input)) return false;
  const auto no_rows = [](std::span<const IdRange>) { return std::vector<std::string_view>(); };
  // Whatever a checkpoint writes can be read again.
  const absl::Status written = CatchStoreErrors([&] {
    const JobChanges changes(effect, no_rows);
    for (const JobRow& row : changes.rows) Require(JobRun().Read(row.jobs.Record()));
    changes.ForEachBlock({.keep_max = 64}, [](const BlockRow& row) {
      for (Fields fields(row.block); fields.Next();) Require(JobRun().Read(fields.bytes()));
    });
  });
  return Intact(written);
}

// Each job of a stored record can be taken out of it.
bool StoredJobs(const std::string& input) {
  JobRun run;
  if (!run.Read(input)) return false;
  for (uint32_t place = 0; place < run.count(); ++place) {
    const JobId id = IdInRun(run.first(), place);
    const std::optional<JobRun> only = run.Only(id);
    JobRun job;
    Require(only.has_value() && job.Read(only->Record()) && job.first() == id && job.count() == 1);
  }
  return true;
}

internal::RunRecord ExampleRun() {
  internal::RunRecord run;
  run.mutable_spec()->set_kind("a");
  run.set_payloads("\1x\0\2yz"s);
  run.mutable_progress()->set_first_job(MakeJobId(5, 0));
  run.mutable_progress()->set_jobs(3);
  run.mutable_progress()->set_status(v1::JOB_STATUS_QUEUED);
  run.mutable_progress()->set_sort_keys_ascend(true);
  return run;
}

std::string ExampleBlock() {
  internal::ArchiveBlock block;
  *block.add_runs() = ExampleRun();
  return block.SerializeAsString();
}

std::string ExampleCommit() {
  internal::Commit commit;
  commit.add_accepted()->set_id(1);
  commit.mutable_accepted(0)->mutable_progress()->set_sort_key(1);
  commit.add_states()->set_key("a");
  commit.add_progress()->set_job(1);
  commit.add_outbox_messages()->set_id(2);
  for (const auto change :
       {internal::HistoryRow::CHANGE_PUT_FIRST, internal::HistoryRow::CHANGE_ERASE,
        internal::HistoryRow::CHANGE_PAYLOAD}) {
    internal::HistoryRow& row = *commit.add_history_rows();
    row.set_job(1);
    row.set_change(change);
    row.set_key("e");
    row.set_value("f");
  }
  commit.add_receipts()->mutable_token()->set_sender(3);
  *commit.add_accepted_runs() = ExampleRun();
  internal::RunProgress& finished = *commit.add_run_progress();
  finished.set_first_job(MakeJobId(6, 0));
  finished.set_jobs(2);
  finished.set_status(v1::JOB_STATUS_SUCCEEDED);
  finished.set_results("\1r\0"s);
  internal::ReceiptRuns& receipts = *commit.add_receipt_runs();
  receipts.mutable_token()->set_sender(3);
  for (const uint64_t number : {uint64_t{1}, MakeJobId(5, 0), uint64_t{3}})
    receipts.add_runs(number);
  return commit.SerializeAsString();
}

}  // namespace

FuzzTargetsByName RecordTargets() {
  return {
      {"archive-block", {ArchiveBlock, ExampleBlock()}},
      {"journal", {JournalRecord, ExampleCommit()}},
      {"stored-jobs", {StoredJobs, ExampleRun().SerializeAsString()}},
  };
}

}  // namespace gyre
