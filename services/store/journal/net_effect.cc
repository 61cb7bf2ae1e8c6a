#include "services/store/journal/net_effect.h"

#include <algorithm>

#include "services/protocol/wire.h"

namespace gyre {

using internal::Commit;
using internal::JobRecord;

bool EncodedJob::Read(std::string_view record) {
  for (Fields fields(record); fields.Next();) {
    if (fields.field() == JobRecord::kIdFieldNumber) id = fields.number();
    if (fields.field() != JobRecord::kProgressFieldNumber) continue;
    head = record.substr(0, fields.start());
    progress = fields.bytes();
    return fields.end() == record.size();
  }
  return false;
}

void EncodedJob::AppendTo(std::string& record) const {
  AppendField(record.append(head), JobRecord::kProgressFieldNumber, progress);
}

bool NetEffect::Add(std::string_view encoded) {
  encoded_bytes += encoded.size();
  Fields fields(Keep(encoded));
  bool ok = true;
  while (ok && fields.Next()) {
    switch (fields.field()) {
      case Commit::kAcceptedFieldNumber:
        ok = accepted.emplace_back().Read(fields.bytes());
        break;
      case Commit::kReceiptsFieldNumber:
        ok = AddReceipt(fields.bytes());
        break;
      case Commit::kProgressFieldNumber:
        ok = AddProgress(fields.bytes());
        break;
      case Commit::kStatesFieldNumber:
        ok = AddState(fields.bytes());
        break;
      case Commit::kLettersFieldNumber:
        ok = AddLetter(fields.bytes());
        break;
      case Commit::kSchedulesFieldNumber:
        ok = AddSchedule(fields.bytes());
        break;
      case Commit::kLastTickFieldNumber:
        last_tick = std::max(last_tick, fields.number());
        break;
      default:
        // Passing over it would lose whatever it says.
        return false;
    }
  }
  return ok && fields.ok();
}

bool NetEffect::AddProgress(std::string_view change) {
  Fields fields(change);
  if (!fields.Next() || fields.field() != internal::Progress::kJobFieldNumber) return false;
  const JobId id = fields.number();
  const auto job = std::ranges::lower_bound(accepted, id, {}, &EncodedJob::id);
  const bool is_new = job != accepted.end() && job->id == id;
  (is_new ? job->progress : progress[id]) = change.substr(fields.end());
  return true;
}

bool NetEffect::AddState(std::string_view actor) {
  std::pair<std::string, std::string> name;
  State state;
  Fields fields(actor);
  while (fields.Next()) {
    switch (fields.field()) {
      case internal::ActorRecord::kKindFieldNumber:
        name.first = fields.bytes();
        break;
      case internal::ActorRecord::kKeyFieldNumber:
        name.second = fields.bytes();
        break;
      case internal::ActorRecord::kStateFieldNumber:
        state.bytes = fields.bytes();
        break;
      case internal::ActorRecord::kVersionFieldNumber:
        state.version = fields.number();
        break;
      default:
        break;
    }
  }
  states_[std::move(name)] = state;
  return fields.ok();
}

bool NetEffect::AddReceipt(std::string_view encoded) {
  Receipt receipt;
  Fields fields(encoded);
  while (fields.Next()) {
    if (fields.field() == internal::TokenReceipt::kJobFieldNumber) receipt.job = fields.number();
    if (fields.field() != internal::TokenReceipt::kTokenFieldNumber) continue;
    if (!receipt.token.Merge(fields.bytes())) return false;
  }
  const std::pair sender(PartitionOf(receipt.job), receipt.token.sender);
  if (receipt.token.from_outbox) {
    marks[sender] = receipt.token.sequence;
  } else {
    receipts[sender].push_back(receipt);
  }
  return fields.ok();
}

bool NetEffect::AddLetter(std::string_view encoded) {
  internal::Letter letter;
  if (!Decode(encoded, letter)) return false;
  if (letters.erase(letter.id()) == 0) letters[letter.id()] = letter.has_job() ? encoded : "";
  return true;
}

bool NetEffect::AddSchedule(std::string_view encoded) {
  v1::Schedule schedule;
  if (!Decode(encoded, schedule)) return false;
  schedules[schedule.name()] = schedule;
  return true;
}

std::vector<std::pair<NetEffect::ActorName, NetEffect::State>> NetEffect::SortedStates() const {
  std::vector<std::pair<ActorName, State>> sorted(states_.begin(), states_.end());
  std::ranges::sort(sorted, {}, &std::pair<ActorName, State>::first);
  return sorted;
}

}  // namespace gyre
