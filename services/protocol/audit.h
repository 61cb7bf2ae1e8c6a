// The entries of the audit log: their words, and how they are stored. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>

#include "gyre/internal/peer.pb.h"

namespace gyre {

// An entry without its time and its caller.
v1::AuditEntry NewAuditEntry(std::string action, std::string target, std::string details = {});

// For a request that cancels, retries, rewinds or purges, or changes a schedule, a token or a
// setting of flow control. It has no payload and no secret.
v1::AuditEntry AuditEntryOf(const internal::Request& request);

// The least key of the rows from this time on.
std::string AuditKey(uint64_t time_us);
// The same entry at the same place is the same row, so it may be written twice.
internal::FlowRow AuditRow(const v1::AuditEntry& entry, uint64_t place_us);

}  // namespace gyre
