// Knows which kinds a kernel has in use, limits their number, and lists them in the memory that the
// kernel shares with its supervisor. Used on the loop's thread.
//
// A kind is in use while it has unfinished jobs, a worker or a handler. One that is not counts for
// nothing against the limit, and stays listed only until another kind needs its place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "kernel/internal/list.h"
#include "services/metrics/kernel_stats.h"

namespace gyre {

enum class KindUse : uint8_t { kJobs, kWorkers, kHandler };

// It must outlive its references.
class KindRegistry {
 public:
  class Ref;

  // Of kinds in use, leaving out those with a handler.
  static constexpr size_t kMaxInUse = 1000;

  explicit KindRegistry(KernelStats& stats) : stats_(stats) {}

  // All zeros for a kind that it does not know.
  const KindStats& StatsFor(std::string_view kind) const;

  // Whether a job of this kind may be accepted, or retried. A stored one is never refused.
  bool HasRoomFor(std::string_view kind) const;
  static absl::Status NoRoomFor(std::string_view kind);

  // Whether a worker may serve these kinds, which are distinct. Workers may serve kMaxInUse kinds
  // between them even when as many others have only jobs, so that misspelt jobs neither shut out a
  // worker nor strand the jobs that wait for it.
  absl::Status CheckRoomForWorker(std::span<const std::string> kinds) const;

 private:
  // Its link is among those that are listed and not in use.
  struct Entry : internal::Link {
    bool has(KindUse use) const { return uses[static_cast<size_t>(use)] > 0; }
    bool counts() const { return in_use() && !has(KindUse::kHandler); }
    bool counts_for_workers() const { return has(KindUse::kWorkers) && !has(KindUse::kHandler); }
    bool in_use() const { return uses != std::array<int, 3>{}; }
    bool listed() const { return stats != &unlisted; }

    std::string name;
    KindStats unlisted;
    KindStats* stats = &unlisted;
    std::array<int, 3> uses{};  // By KindUse.
    int references = 0;
  };

  const Entry* Find(std::string_view kind) const;
  void ChangeUse(Entry& entry, KindUse use, int change);
  void List(Entry& entry);
  // Unlists the kind that has been out of use for longest, and gives its place.
  KindStats& TakeOldestPlace();
  void EraseIfUnwanted(Entry& entry);

  KernelStats& stats_;
  internal::List<Entry> unused_;  // Oldest first.
  size_t unused_count_ = 0;
  size_t in_use_count_ = 0;
  size_t served_count_ = 0;
  absl::node_hash_map<std::string, Entry> entries_;
};

// Points to a kind's figures, wherever they are kept, and says how its owner uses the kind.
class KindRegistry::Ref {
 public:
  Ref(KindRegistry& registry, std::string_view kind);
  Ref(const Ref&) = delete;
  Ref& operator=(const Ref&) = delete;
  ~Ref();

  KindStats& operator*() const { return *entry_.stats; }
  KindStats* operator->() const { return entry_.stats; }

  // By any owner.
  bool in_use() const { return entry_.in_use(); }
  bool listed() const { return entry_.listed(); }

  // It is never refused. A kind that comes into use is listed.
  void Set(KindUse use, bool used);
  // Lists a kind that is not in use, if that takes no other kind's place.
  void ListIfRoom();

 private:
  KindRegistry& registry_;
  Entry& entry_;
  std::array<bool, 3> used_{};  // By KindUse.
};

}  // namespace gyre
