// Adds the entries that an attempt asks for.
#pragma once

#include <cstdint>

#include "services/engine/workflow/history.h"

namespace gyre {

// Gives the entry. The history has a run, and `number` is that of the operation.
Task<v1::Entry> RecordEntry(History& history, uint32_t number, const v1::NewEntry& wanted);

// The same for a step, as `record`, unless it has been recorded before or would be refused.
bool RecordPlainStep(History& history, const NewStep& step, History::Record& record);

// Gives the entry once it has its job's id, if it is a child's.
Task<v1::Entry> WithChildId(History& history, v1::Entry entry);

// Each throws if the history may not have another entry of this type, or the job is not fit to be
// `what`. The second gives it with the metadata that it inherits.
void CheckRoom(const History& history, v1::EntryType type);
v1::JobSpec CheckedChild(const History& history, v1::JobSpec job, const char* what);

}  // namespace gyre
