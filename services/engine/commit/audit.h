// Writes to the audit log. Any kernel may, in any commit.
#pragma once

#include "services/engine/commit/context.h"
#include "services/protocol/audit.h"

namespace gyre {

// Adds the entry to the open commit, which has the change itself. It passes over what the server
// does for no caller.
inline void Audit(Context& context, const SharedCaller& caller, v1::AuditEntry entry) {
  if (caller == nullptr) return;
  entry.set_who(caller->name());
  SetTime(*entry.mutable_time(), context.NowUs());
  context.committer.Open().SetFlowRow(AuditRow(entry, context.NextTick()));
}

}  // namespace gyre
