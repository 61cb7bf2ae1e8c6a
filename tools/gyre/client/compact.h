// Converts between the plain form of the API's batches and the compact one, so that the rest of the
// command knows only the plain one. Any thread may call these.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"
#include "gyre/v1/workers.pb.h"

namespace gyre {

// These move into tables whatever fits one. Only for a stream whose server has said `compact`.
void Compact(v1::SubmitStreamRequest& request);
void Compact(v1::WorkRequest& request);

// The rest return INTERNAL for a malformed table, of which they then use nothing.

// Gives `take` a report for each row. The jobs lack kind, key and priority, which the submitter
// knows. One object serves for all rows.
absl::Status ForEachReport(const v1::AcceptedTable& table,
                           absl::FunctionRef<void(v1::Report&)> take);
absl::Status ForEachReport(const v1::SucceededTable& table,
                           absl::FunctionRef<void(v1::Report&)> take);

// Turns the tables into assignments and receipts.
absl::Status Expand(v1::WorkResponse& response);

}  // namespace gyre
