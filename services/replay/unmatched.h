// The entries that an attempt has read from its history, and that no operation has claimed yet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "gyre/v1/jobs.pb.h"

namespace gyre::replay {

// An entry leaves when it is taken, so a long history is never all in memory for code that follows
// it in order.
class Unmatched {
 public:
  void Add(v1::Entry entry);

  std::optional<v1::Entry> TakeNamed(v1::EntryType type, const std::string& name,
                                     uint32_t occurrence);
  // The earliest child without a name that has this kind and key, and this digest if one is given.
  std::optional<v1::Entry> TakeChild(const std::string& kind, const std::string& key,
                                     const std::optional<std::string>& digest);

  // Entries with this name need not be reached, including those that are added later.
  void Excuse(const std::string& name);

  // How many the code must still reach before it does anything new.
  size_t unreached() const { return unreached_.size(); }
  // There must be one.
  const v1::Entry& first_unreached() const { return entries_.at(*unreached_.begin()); }

 private:
  v1::Entry Take(uint32_t position);

  std::map<uint32_t, v1::Entry> entries_;
  std::map<std::tuple<std::string, v1::EntryType, uint32_t>, uint32_t> named_;
  // Kind, key, digest and position. Each child is here twice: with its digest, and with none.
  std::set<std::tuple<std::string, std::string, std::optional<std::string>, uint32_t>> children_;
  std::set<uint32_t> unreached_;
  std::set<std::string> excused_;
};

}  // namespace gyre::replay
