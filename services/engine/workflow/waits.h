// Timers, signals and children that a job waits for.
//
// A timer or a signal ends its entry only when an attempt is waiting for that. So a signal is never
// taken by code that has stopped asking for it, and a job that waits needs nothing but its place in
// the timed queue. The times that are recorded decide what came first, however late that is
// settled.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "services/engine/workflow/history.h"

namespace gyre {

// Each once.
std::vector<uint32_t> Ascending(const google::protobuf::RepeatedField<uint32_t>& positions);

// Whether it is a child that cannot run before the job itself has finished.
bool IsBehindOwnKey(const History& history, const v1::Entry& entry);
[[noreturn]] void ThrowCycle(const std::string& children);

// Whether it is a pending sleep, receive or first.
bool IsSettledHere(const v1::Entry& entry);
// Ends such an entry if it is over.
Task<> Settle(History& history, History::Record& record);

// The history of each of these has a run. With `linger`, the answer may be put off for a moment.
Task<v1::OperationResult> AnswerWait(History& history, const v1::Wait& wait, bool linger);
Task<> Suspend(History& history, const v1::Suspension& suspension);

// Says which signals and children a job waits for. If it no longer waits, its asker asks again.
Task<v1::WhyResponse> ExplainWait(History& history);

}  // namespace gyre
