#include "services/replay/unmatched.h"

#include <utility>

namespace gyre::replay {

void Unmatched::Add(v1::Entry entry) {
  // The server matches these.
  if (entry.type() == v1::ENTRY_TYPE_CALL) return;
  const uint32_t position = entry.position();
  if (entry.name().empty()) {
    children_.emplace(entry.kind(), entry.key(), entry.payload_digest(), position);
    children_.emplace(entry.kind(), entry.key(), std::nullopt, position);
  } else {
    named_.emplace(std::tuple(entry.name(), entry.type(), entry.occurrence()), position);
    // A step that has only failed so far has done nothing that new code could repeat or skip.
    const bool only_tried =
        entry.type() == v1::ENTRY_TYPE_STEP && entry.status() == v1::ENTRY_STATUS_PENDING;
    if (!only_tried && !excused_.contains(entry.name())) unreached_.insert(position);
  }
  entries_.emplace(position, std::move(entry));
}

std::optional<v1::Entry> Unmatched::TakeNamed(v1::EntryType type, const std::string& name,
                                              uint32_t occurrence) {
  const auto found = named_.extract({name, type, occurrence});
  if (found.empty()) return std::nullopt;
  return Take(found.mapped());
}

std::optional<v1::Entry> Unmatched::TakeChild(const std::string& kind, const std::string& key,
                                              const std::optional<std::string>& digest) {
  const auto found = children_.lower_bound({kind, key, digest, 0});
  if (found == children_.end()) return std::nullopt;
  const uint32_t position = std::get<uint32_t>(*found);
  if (*found != std::tie(kind, key, digest, position)) return std::nullopt;
  v1::Entry entry = Take(position);
  children_.erase({kind, key, entry.payload_digest(), position});
  children_.erase({kind, key, std::nullopt, position});
  return entry;
}

void Unmatched::Excuse(const std::string& name) {
  if (!excused_.insert(name).second) return;
  for (auto each = named_.lower_bound({name, v1::ENTRY_TYPE_UNSPECIFIED, 0});
       each != named_.end() && std::get<std::string>(each->first) == name; ++each) {
    unreached_.erase(each->second);
  }
}

v1::Entry Unmatched::Take(uint32_t position) {
  unreached_.erase(position);
  return std::move(entries_.extract(position).mapped());
}

}  // namespace gyre::replay
