// The entries that stand for other jobs: children, calls, and signals that were sent.
//
// What they ask and what they are told goes through the outboxes, so it commits with its cause. It
// may arrive twice. An entry's ticket, and whether it has ended, tell what is news.
#pragma once

#include <cstdint>

#include "services/engine/workflow/history.h"

namespace gyre {

inline constexpr uint32_t kMaxOpenEntries = 10'000;

// Fills in what an entry says of its job.
void DescribeJob(const v1::JobSpec& job, v1::Entry& entry);

// Appends the entry of a child or of a signal, and sends `job`, or just its payload.
void BeginChild(History& history, History::Record& record, v1::JobSpec job);
// Sends the job of a call. Its entry, which is `record`, is for the caller to write.
void BeginCall(History& history, History::Record& record, internal::OutboxMessage call);

// Does nothing unless it is a child that has not ended, and has not been asked as strongly before.
void CancelChild(History& history, History::Record record, internal::Cancel how,
                 bool with_parent = false);
// The same for a child whose entry is about to be forgotten.
void SendCancel(History& history, const History::Record& record, internal::Cancel how);
// Has an entry that failed or was cancelled begin again. A job goes on from its own failure.
void ReviveChild(History& history, const History::Record& was);

Task<> TakeNews(History& history, const internal::Notice& notice);

}  // namespace gyre
