#include "services/store/journal/history_changes.h"

#include "gyre/internal/store.pb.h"
#include "services/protocol/wire.h"

namespace gyre {

using internal::HistoryRow;

bool HistoryChanges::Add(std::string_view encoded) {
  JobId job = 0;
  uint64_t change = HistoryRow::CHANGE_PUT;
  // Not null, which a database would take for NULL.
  std::string_view key = encoded.substr(0, 0);
  std::string_view value = key;
  Fields fields(encoded);
  while (fields.Next()) {
    if (fields.field() == HistoryRow::kJobFieldNumber) job = fields.number();
    if (fields.field() == HistoryRow::kChangeFieldNumber) change = fields.number();
    if (fields.field() == HistoryRow::kKeyFieldNumber && fields.has_bytes()) key = fields.bytes();
    if (fields.field() == HistoryRow::kValueFieldNumber && fields.has_bytes()) {
      value = fields.bytes();
    }
  }
  if (!fields.ok() || job == 0) return false;
  switch (change) {
    case HistoryRow::CHANGE_PUT_FIRST:
      unstored_.insert(job);
      [[fallthrough]];
    case HistoryRow::CHANGE_PUT:
      rows[{job, key}] = value;
      return true;
    case HistoryRow::CHANGE_ERASE:
      if (value < key) return false;
      rows.erase(rows.lower_bound({job, key}), rows.lower_bound({job, value}));
      if (!unstored_.contains(job)) erasures.push_back({job, key, value});
      return true;
    case HistoryRow::CHANGE_ARCHIVE:
      archived.insert(job);
      return true;
    case HistoryRow::CHANGE_PAYLOAD:
      payloads[job] = value;
      return true;
    default:
      return false;
  }
}

}  // namespace gyre
