#include "tools/gyre/client/compact.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "services/common/job_id.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

using Column = google::protobuf::RepeatedPtrField<std::string>;

// To compare bytes covers the fields that jobs will gain, and is far faster than reflection.
void EncodeForComparing(const v1::JobSpec& job, std::string& bytes) {
  bytes.resize(job.ByteSizeLong());
  google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::CodedOutputStream out(&array);
  out.SetSerializationDeterministic(true);
  job.SerializeWithCachedSizes(&out);
}

// For a column that stays out of its table for as long as all of its values are empty.
void AddOptional(Column& column, int row, const std::string& value) {
  if (column.empty() && value.empty()) return;
  while (column.size() < row) column.Add();
  *column.Add() = value;
}

template <typename... Columns>
bool AllHave(int rows, const Columns&... columns) {
  return ((columns.size() == rows) && ...);
}

absl::Status Malformed(const char* what) {
  return absl::InternalError(absl::StrCat("the server sent a malformed table of ", what));
}

// Fills in the columns that both tables of reports have.
template <typename Table>
v1::Job& BeginReport(const Table& table, int row, v1::Report& report) {
  report.set_sequence(table.sequences(row));
  report.set_duplicate(false);
  v1::Job& job = *report.mutable_job();
  WriteJobId(table.ids(row), *job.mutable_id());
  SetTime(*job.mutable_created(), table.created_us(row));
  return job;
}

void ReadLease(const v1::LeaseTable& table, int row, v1::Lease& lease) {
  lease.set_job(FormatJobId(table.jobs(row)));
  lease.set_number(table.numbers(row));
}

absl::Status AddAssignments(v1::AssignmentTable& table, v1::WorkResponse& response) {
  const int rows = table.payloads_size();
  const bool keyed = !table.keys().empty();
  if (!AllHave(rows, table.leases().jobs(), table.leases().numbers()) ||
      !AllHave(keyed ? rows : 0, table.keys(), table.states())) {
    return Malformed("assignments");
  }
  for (int row = 0; row < rows; ++row) {
    v1::Assignment& assignment = *response.add_assignments() = table.shared();
    ReadLease(table.leases(), row, *assignment.mutable_lease());
    assignment.set_payload(std::move(*table.mutable_payloads(row)));
    if (!keyed) continue;
    assignment.set_key(table.keys(row));
    assignment.set_state(std::move(*table.mutable_states(row)));
  }
  return absl::OkStatus();
}

}  // namespace

void Compact(v1::SubmitStreamRequest& request) {
  v1::JobTable* table = nullptr;
  std::string shared;
  std::string rest;
  std::string payload;
  std::string key;
  std::string idempotency_key;
  // Strings are swapped, so a request that is used again allocates nothing for payloads.
  const auto take = [](std::string& field, std::string& into) {
    into.clear();
    into.swap(field);
  };
  for (v1::JobSpec& job : *request.mutable_jobs()) {
    take(*job.mutable_payload(), payload);
    take(*job.mutable_key(), key);
    take(*job.mutable_idempotency_key(), idempotency_key);
    EncodeForComparing(job, rest);
    if (table == nullptr || rest != shared) {
      table = request.add_tables();
      *table->mutable_shared() = job;
      shared.swap(rest);
    }
    AddOptional(*table->mutable_keys(), table->payloads_size(), key);
    AddOptional(*table->mutable_idempotency_keys(), table->payloads_size(), idempotency_key);
    table->add_payloads()->swap(payload);
  }
  request.clear_jobs();
}

void Compact(v1::WorkRequest& request) {
  // A table sets every state or none.
  v1::SuccessTable* with_states = nullptr;
  v1::SuccessTable* without_states = nullptr;
  google::protobuf::RepeatedPtrField<v1::Outcome> outcomes;
  outcomes.Swap(request.mutable_outcomes());
  for (v1::Outcome& outcome : outcomes) {
    const v1::Success& success = outcome.success();
    const std::optional<JobId> id = ParseJobId(outcome.lease().job());
    if (!outcome.has_success() || !success.follow_ups().empty() || !success.events().empty() ||
        success.has_restart() || outcome.has_notes() || !id) {
      *request.add_outcomes() = std::move(outcome);
      continue;
    }
    v1::SuccessTable*& table = success.has_state() ? with_states : without_states;
    if (table == nullptr) table = request.add_successes();
    table->mutable_leases()->add_jobs(*id);
    table->mutable_leases()->add_numbers(outcome.lease().number());
    table->add_results(success.result());
    if (success.has_state()) table->add_states(success.state());
  }
}

absl::Status ForEachReport(const v1::AcceptedTable& table,
                           absl::FunctionRef<void(v1::Report&)> take) {
  const int rows = table.sequences_size();
  const auto is_waiting = [](int status) {
    return status == v1::JOB_STATUS_BLOCKED || status == v1::JOB_STATUS_QUEUED;
  };
  if (!AllHave(rows, table.ids(), table.created_us(), table.statuses(), table.unserved()) ||
      !std::ranges::all_of(table.statuses(), is_waiting)) {
    return Malformed("accepted jobs");
  }
  v1::Report report;
  for (int row = 0; row < rows; ++row) {
    v1::Job& job = BeginReport(table, row, report);
    job.set_status(table.statuses(row));
    job.set_unserved(table.unserved(row));
    take(report);
  }
  return absl::OkStatus();
}

absl::Status ForEachReport(const v1::SucceededTable& table,
                           absl::FunctionRef<void(v1::Report&)> take) {
  const int rows = table.sequences_size();
  if (!AllHave(rows, table.ids(), table.created_us(), table.finished_us(), table.attempts(),
               table.results())) {
    return Malformed("jobs that succeeded");
  }
  v1::Report report;
  for (int row = 0; row < rows; ++row) {
    v1::Job& job = BeginReport(table, row, report);
    job.set_status(v1::JOB_STATUS_SUCCEEDED);
    SetTime(*job.mutable_finished(), table.finished_us(row));
    job.set_attempt(table.attempts(row));
    job.set_result(table.results(row));
    take(report);
  }
  return absl::OkStatus();
}

absl::Status Expand(v1::WorkResponse& response) {
  for (v1::AssignmentTable& table : *response.mutable_tables()) {
    if (absl::Status status = AddAssignments(table, response); !status.ok()) return status;
  }
  response.clear_tables();
  const v1::LeaseTable& recorded = response.recorded();
  if (recorded.jobs_size() != recorded.numbers_size()) return Malformed("receipts");
  for (int row = 0; row < recorded.jobs_size(); ++row) {
    ReadLease(recorded, row, *response.add_receipts()->mutable_lease());
  }
  // They come before the plain ones.
  auto& receipts = *response.mutable_receipts();
  std::rotate(receipts.pointer_begin(), receipts.pointer_end() - recorded.jobs_size(),
              receipts.pointer_end());
  response.clear_recorded();
  return absl::OkStatus();
}

}  // namespace gyre
