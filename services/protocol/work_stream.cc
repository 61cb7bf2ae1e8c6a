#include "services/protocol/work_stream.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "services/protocol/limits.h"
#include "services/protocol/notes.h"
#include "services/protocol/submit_stream.h"
#include "services/protocol/times.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using v1::Assignment;
using v1::AssignmentTable;
using v1::WorkResponse;

constexpr size_t kLeaseBytes = 40;

bool Fits(int column, int rows) { return column == 0 || column == rows; }

void AppendLease(std::string& encoded, int field, const LeaseKey& lease) {
  const NestedField nested(encoded, field);
  AppendField(encoded, v1::Lease::kJobFieldNumber, JobIdText(lease.first).view());
  encoded.append(ShortMessage().Fixed64(v1::Lease::kNumberFieldNumber, lease.second).encoded());
}

template <typename Items, typename GetLease>
void AppendLeaseTable(std::string& encoded, int field, const Items& items, GetLease lease_of) {
  v1::LeaseTable table;
  table.mutable_jobs()->Reserve(static_cast<int>(items.size()));
  table.mutable_numbers()->Reserve(static_cast<int>(items.size()));
  for (const auto& item : items) {
    const LeaseKey& lease = std::invoke(lease_of, item);
    table.add_jobs(lease.first);
    table.add_numbers(lease.second);
  }
  AppendField(encoded, field, table);
}

// Of a stored spec; see JobRecord.
bool WasDelayed(const Spec& spec) { return spec.has_start() || spec.has_debounce(); }

bool IsAlike(const Leased& a, const Leased& b) {
  if (a.attempt != b.attempt || a.timeout_us != b.timeout_us || a.spec.kind() != b.spec.kind() ||
      a.spec.key().empty() != b.spec.key().empty() || a.history != b.history ||
      a.spec.group() != b.spec.group() || WasDelayed(a.spec) != WasDelayed(b.spec)) {
    return false;
  }
  if (!a.spec.has_metadata() && !b.spec.has_metadata()) return true;
  return a.spec.before_payload() == b.spec.before_payload() &&
         a.spec.after_payload() == b.spec.after_payload();
}

// An encoded Assignment with what those that are alike share.
std::string SharedPartOf(const Leased& leased) {
  Assignment shared;
  shared.mutable_kind()->assign(leased.spec.kind());
  if (!leased.spec.group().empty()) shared.mutable_group()->assign(leased.spec.group());
  shared.set_attempt(leased.attempt);
  shared.set_delayed(WasDelayed(leased.spec));
  leased.spec.AddMetadataTo(*shared.mutable_metadata());
  SetDuration(*shared.mutable_timeout(), absl::Microseconds(leased.timeout_us));
  if (leased.history != nullptr) *shared.mutable_history() = *leased.history;
  return shared.SerializeAsString();
}

std::string_view StateOf(const Leased& leased) {
  return leased.state != nullptr ? *leased.state : std::string_view();
}

void AppendEach(std::string& encoded, std::span<const Leased> alike) {
  const std::string shared = SharedPartOf(alike.front());
  std::string head;
  for (const Leased& leased : alike) {
    const std::string_view payload = leased.spec.payload();
    const std::string_view state = StateOf(leased);
    head = shared;
    AppendLease(head, Assignment::kLeaseFieldNumber, leased.lease);
    if (!leased.spec.key().empty())
      AppendField(head, Assignment::kKeyFieldNumber, leased.spec.key());
    if (!state.empty()) AppendField(head, Assignment::kStateFieldNumber, state);
    head.append(ShortMessage().Length(Assignment::kPayloadFieldNumber, payload.size()).encoded());
    const size_t size = head.size() + payload.size();
    encoded.append(ShortMessage().Length(WorkResponse::kAssignmentsFieldNumber, size).encoded());
    encoded.append(head).append(payload);
  }
}

void AppendTable(std::string& encoded, std::span<const Leased> alike) {
  const NestedField table(encoded, WorkResponse::kTablesFieldNumber);
  AppendField(encoded, AssignmentTable::kSharedFieldNumber, SharedPartOf(alike.front()));
  AppendLeaseTable(encoded, AssignmentTable::kLeasesFieldNumber, alike, &Leased::lease);
  for (const Leased& leased : alike) {
    AppendField(encoded, AssignmentTable::kPayloadsFieldNumber, leased.spec.payload());
    if (leased.spec.key().empty()) continue;
    AppendField(encoded, AssignmentTable::kKeysFieldNumber, leased.spec.key());
    AppendField(encoded, AssignmentTable::kStatesFieldNumber, StateOf(leased));
  }
}

void AppendResult(std::string& encoded, const StepResult& result) {
  using Result = v1::OperationResult;
  const NestedField nested(encoded, WorkResponse::kResultsFieldNumber);
  AppendLease(encoded, Result::kLeaseFieldNumber, result.lease);
  ShortMessage entry, state, rest;
  entry.Varint(v1::Entry::kPositionFieldNumber, result.step.position)
      .Varint(v1::Entry::kTypeFieldNumber, v1::ENTRY_TYPE_STEP)
      .Varint(v1::Entry::kStatusFieldNumber, v1::ENTRY_STATUS_SUCCEEDED);
  state.Varint(v1::HistoryState::kEntriesFieldNumber, result.step.position + 1)
      .Varint(v1::HistoryState::kGenerationFieldNumber, result.step.generation);
  rest.Varint(Result::kNumberFieldNumber, result.number)
      .Message(Result::kEntriesFieldNumber, entry)
      .Message(Result::kStateFieldNumber, state);
  encoded.append(rest.encoded());
}

size_t CountFields(std::string_view encoded) {
  size_t count = 0;
  for (Fields fields(encoded); fields.Next();) count += fields.has_bytes() ? 1 : 0;
  return count;
}

bool HasSurplusEffects(std::string_view outcome) {
  size_t count = 0;
  for (Fields fields(outcome); fields.Next();) {
    if (fields.field() == v1::Outcome::kSuccessFieldNumber) count += CountFields(fields.bytes());
  }
  return count > 3 * size_t{kMaxEffects};
}

// Copies a message, but for the fields that `replace` returns true for. It may append others.
std::string Rewrite(std::string_view message,
                    absl::FunctionRef<bool(const Fields&, std::string&)> replace) {
  std::string copy;
  Fields fields(message);
  while (fields.Next()) {
    if (fields.has_bytes() && replace(fields, copy)) continue;
    copy.append(message.substr(fields.start(), fields.end() - fields.start()));
  }
  // What is malformed stays so.
  return copy.append(message.substr(fields.start()));
}

// One follow-up or event too many fails the job, and a million would take a second to decode.
std::string WithoutSurplusEffects(std::string_view outcome) {
  int follow_ups = 0;
  int events = 0;
  const auto is_surplus = [&](const Fields& effect, std::string&) {
    return (effect.field() == v1::Success::kFollowUpsFieldNumber && follow_ups++ > kMaxEffects) ||
           (effect.field() == v1::Success::kEventsFieldNumber && events++ > kMaxEffects);
  };
  return Rewrite(outcome, [&](const Fields& part, std::string& copy) {
    if (part.field() != v1::Outcome::kSuccessFieldNumber) return false;
    AppendField(copy, part.field(), Rewrite(part.bytes(), is_surplus));
    return true;
  });
}

// Without its lease. It may empty `sent`.
Outcome OutcomeOf(v1::Outcome& sent) {
  Outcome outcome;
  if (sent.has_success() && sent.success().follow_ups().empty() &&
      sent.success().events().empty() && !sent.success().has_restart() && !sent.has_notes()) {
    v1::Success& success = *sent.mutable_success();
    if (!success.result().empty()) outcome.result = std::move(*success.mutable_result());
    if (success.has_state()) outcome.state = std::move(*success.mutable_state());
    return outcome;
  }
  // They would escape every limit, and could nest too deeply for a record around them.
  sent.DiscardUnknownFields();
  if (sent.has_notes()) FitNotes(*sent.mutable_notes());
  outcome.other = std::make_shared<v1::Outcome>(std::move(sent));
  return outcome;
}

}  // namespace

absl::Status TooManyWorkItems() {
  return absl::InvalidArgumentError(absl::StrCat("a batch is over the limit of ", kMaxWorkItems,
                                                 " leases, outcomes, calls or operations"));
}

absl::StatusOr<v1::WorkRequest> ReadWorkRequest(std::string_view encoded) {
  // An outcome in a table of its own is four fields.
  constexpr size_t kMaxFields = 8 * kMaxWorkItems;
  size_t count = 0;
  bool has_surplus = false;
  for (Fields fields(encoded); fields.Next() && count <= kMaxFields; ++count) {
    if (fields.field() == v1::WorkRequest::kHelloFieldNumber ||
        fields.field() == v1::WorkRequest::kSuccessesFieldNumber ||
        fields.field() == v1::WorkRequest::kStallsFieldNumber) {
      count += CountFields(fields.bytes());
    } else if (fields.field() == v1::WorkRequest::kOutcomesFieldNumber) {
      has_surplus = has_surplus || HasSurplusEffects(fields.bytes());
    }
  }
  if (count > kMaxFields) return TooManyWorkItems();
  const auto trim = [](const Fields& outcome, std::string& copy) {
    if (outcome.field() != v1::WorkRequest::kOutcomesFieldNumber) return false;
    AppendField(copy, outcome.field(), WithoutSurplusEffects(outcome.bytes()));
    return true;
  };
  const std::string trimmed = has_surplus ? Rewrite(encoded, trim) : "";
  v1::WorkRequest request;
  if (!Decode(has_surplus ? trimmed : encoded, request)) return MalformedBatch();
  return request;
}

size_t CountOutcomes(const v1::WorkRequest& request) {
  size_t count = request.outcomes_size();
  for (const v1::SuccessTable& table : request.successes()) count += table.leases().jobs_size();
  return count;
}

absl::StatusOr<std::vector<Outcome>> TakeOutcomes(v1::WorkRequest& request,
                                                  std::vector<v1::Lease>& malformed) {
  std::vector<Outcome> outcomes;
  outcomes.reserve(CountOutcomes(request));
  for (v1::Outcome& sent : *request.mutable_outcomes()) {
    if (const std::optional<LeaseKey> lease = KeyOf(sent.lease())) {
      outcomes.push_back(OutcomeOf(sent));
      outcomes.back().lease = *lease;
    } else {
      malformed.push_back(std::move(*sent.mutable_lease()));
    }
  }
  for (v1::SuccessTable& table : *request.mutable_successes()) {
    const v1::LeaseTable& leases = table.leases();
    const int rows = leases.jobs_size();
    if (leases.numbers_size() != rows || !Fits(table.results_size(), rows) ||
        !Fits(table.states_size(), rows)) {
      return absl::InvalidArgumentError("a table's columns are of unequal length");
    }
    for (int i = 0; i < rows; ++i) {
      Outcome& outcome = outcomes.emplace_back();
      outcome.lease = {leases.jobs(i), leases.numbers(i)};
      if (!table.results().empty()) outcome.result = std::move(*table.mutable_results(i));
      if (!table.states().empty()) outcome.state = std::move(*table.mutable_states(i));
    }
  }
  return outcomes;
}

std::optional<NewStep> TakeNewStep(const LeaseKey& lease, v1::Operation& operation) {
  const v1::NewEntry& entry = operation.record();
  if (entry.type() != v1::ENTRY_TYPE_STEP || entry.step().has_position() ||
      entry.step().status() != v1::ENTRY_STATUS_SUCCEEDED) {
    return {};
  }
  NewStep step{lease,
               operation.number(),
               entry.occurrence(),
               entry.parallel(),
               MicrosOf(entry.step().took()),
               entry.name()};
  if (!entry.step().result().empty()) {
    step.result = std::move(*operation.mutable_record()->mutable_step()->mutable_result());
  }
  step.encoding = entry.step().encoding();
  return step;
}

v1::Operation OperationOf(const NewStep& step) {
  v1::Operation operation;
  WriteLease(step.lease, *operation.mutable_lease());
  operation.set_number(step.number);
  v1::NewEntry& entry = *operation.mutable_record();
  entry.set_type(v1::ENTRY_TYPE_STEP);
  entry.set_name(step.name);
  entry.set_occurrence(step.occurrence);
  entry.set_parallel(step.parallel);
  entry.mutable_step()->set_status(v1::ENTRY_STATUS_SUCCEEDED);
  entry.mutable_step()->set_result(step.result);
  entry.mutable_step()->set_encoding(step.encoding);
  SetDuration(*entry.mutable_step()->mutable_took(), absl::Microseconds(step.took_us));
  return operation;
}

std::string WorkNews::Encode(bool compact) const {
  size_t size = kLeaseBytes * (assignments.size() + recorded.size() + 2 * steps.size());
  for (const Leased& leased : assignments) {
    size += leased.spec.encoded().size() + StateOf(leased).size();
  }
  std::string encoded;
  encoded.reserve(size);
  for (auto first = assignments.begin(); first != assignments.end();) {
    const auto end = std::find_if(first + 1, assignments.end(),
                                  [&first](const Leased& each) { return !IsAlike(*first, each); });
    (compact ? AppendTable : AppendEach)(encoded, {std::exchange(first, end), end});
  }
  if (!compact) {
    for (const LeaseKey& lease : recorded) {
      const NestedField receipt(encoded, WorkResponse::kReceiptsFieldNumber);
      AppendLease(encoded, v1::Receipt::kLeaseFieldNumber, lease);
    }
  } else if (!recorded.empty()) {
    AppendLeaseTable(encoded, WorkResponse::kRecordedFieldNumber, recorded, std::identity());
  }
  for (const StepResult& step : steps) AppendResult(encoded, step);
  rest.AppendToString(&encoded);
  return encoded;
}

}  // namespace gyre
