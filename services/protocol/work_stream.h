// The messages of Work, in both of their forms. Any thread may use these.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gyre/v1/workers.pb.h"
#include "services/protocol/messages.h"

namespace gyre {

// Of held leases, of outcomes, of calls and of operations in one message.
inline constexpr size_t kMaxWorkItems = 50'000;
absl::Status TooManyWorkItems();

// It refuses a message that is far over that limit before decoding it, since an item takes a
// hundred times as much memory as its two bytes.
absl::StatusOr<v1::WorkRequest> ReadWorkRequest(std::string_view encoded);

// How many outcomes it has, in either form.
size_t CountOutcomes(const v1::WorkRequest& request);

// Takes its outcomes. One whose lease names no job is left out, and that lease is added to
// `malformed`. It fails for a table whose columns do not match.
absl::StatusOr<std::vector<Outcome>> TakeOutcomes(v1::WorkRequest& request,
                                                  std::vector<v1::Lease>& malformed);

// Nothing unless it records a new step that has succeeded, in which case it may be emptied.
std::optional<NewStep> TakeNewStep(const LeaseKey& lease, v1::Operation& operation);
v1::Operation OperationOf(const NewStep& step);

struct StepResult {
  LeaseKey lease;
  uint32_t number = 0;
  RecordedStep step;
};

// A WorkResponse, before its form is chosen.
struct WorkNews {
  std::string Encode(bool compact) const;

  std::vector<Leased> assignments;
  // Receipts without a refusal.
  std::vector<LeaseKey> recorded;
  std::vector<StepResult> steps;
  v1::WorkResponse rest;
};

}  // namespace gyre
