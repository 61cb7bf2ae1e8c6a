#include "services/supervisor/access/audit_writer.h"

#include <utility>

#include "services/common/log.h"

namespace gyre {
namespace {

constexpr absl::Duration kWaitForWrite = absl::Seconds(1);
constexpr absl::Duration kRetryAfter = absl::Seconds(1);
constexpr size_t kMaxUnwritten = 1000;

void LogMissing(const v1::AuditEntry& entry) {
  LogError("an entry is missing from the audit log, since no kernel can write it",
           {{"who", entry.who()}, {"action", entry.action()}, {"target", entry.target()}});
}

}  // namespace

AuditWriter::~AuditWriter() {
  for (const auto& [number, pending] : unwritten_) LogMissing(pending.request.audit());
}

void AuditWriter::Write(v1::AuditEntry entry, Callback then) {
  if (unwritten_.size() >= kMaxUnwritten) {
    LogMissing(entry);
    return then();
  }
  Unwritten& pending = unwritten_.try_emplace(++last_number_, router_.loop()).first->second;
  *pending.request.mutable_audit() = std::move(entry);
  pending.then = std::move(then);
  pending.timeout.Start(kWaitForWrite, [&pending] { std::exchange(pending.then, nullptr)(); });
  Send(last_number_);
}

void AuditWriter::Send(uint64_t number) {
  Unwritten& pending = unwritten_.at(number);
  pending.requester.emplace(router_, router_, [this, number, &pending](const Answer& answer) {
    if (answer.head().report().code() != 0) {
      return pending.retry.Start(kRetryAfter, [this, number] { Send(number); });
    }
    Callback then = std::move(pending.then);
    unwritten_.erase(number);
    if (then != nullptr) then();
  });
  pending.requester->Send(0, pending.request);
}

}  // namespace gyre
