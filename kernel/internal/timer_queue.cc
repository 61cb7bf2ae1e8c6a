#include "kernel/internal/timer_queue.h"

#include <algorithm>
#include <span>
#include <utility>

namespace gyre::internal {
namespace {

// Fetches the nodes that settling one at `index` is likely to compare it with. Always inlined,
// since g++ takes a function that only prefetches to have no effect, and drops its calls.
template <size_t Arity, typename Node>
[[gnu::always_inline]] inline void PrefetchAround(const std::vector<Node>& heap, size_t index) {
  __builtin_prefetch(&heap[index], /*rw=*/1);
  __builtin_prefetch(&heap[index / Arity]);
  __builtin_prefetch(&heap[index / Arity / Arity]);
  if (const size_t last_child = (index + 1) * Arity; last_child < heap.size()) {
    __builtin_prefetch(&heap[last_child - Arity + 1]);
    __builtin_prefetch(&heap[last_child]);
  }
}

}  // namespace

void TimerQueue::Insert(Entry& entry, int64_t deadline_ns) {
  Remove(entry);
  // In a run of restarts, each fetches its own nodes and applies the one before it. Both then
  // overlap with the wait for the next timer's memory. Remove is too soon for that: the clock is
  // read between the two, and that waits for all that came before.
  if (removed_count_ > 0) PrefetchAround<kArity>(heap_, removed_[removed_count_ - 1].index_);
  if (removed_count_ == 2 && inserted_count_ == 1) {
    Ghost& ghost = removed_[0];
    const size_t hole = std::exchange(ghost.index_, removed_[1].index_);
    heap_[ghost.index_].entry = &ghost;
    Settle(hole, inserted_[0]);
    removed_count_ = 1;
    inserted_count_ = 0;
  }
  entry.index_ = kStaged + inserted_count_;
  inserted_[inserted_count_++] = {deadline_ns, next_order_++, &entry};
  if (inserted_count_ == kBatch) ApplyStaged();
}

void TimerQueue::Remove(Entry& entry) {
  if (!entry.pending()) return;
  if (entry.index_ >= kStaged) {
    const Node last = inserted_[--inserted_count_];
    inserted_[entry.index_ - kStaged] = last;
    last.entry->index_ = entry.index_;
  } else {
    removed_[removed_count_++].index_ = entry.index_;
  }
  entry.index_ = kNotPending;
  if (removed_count_ == kBatch) ApplyStaged();
}

int64_t TimerQueue::DeadlineOf(const Entry& entry) const {
  const size_t index = entry.index_;
  return (index >= kStaged ? inserted_[index - kStaged] : heap_[index]).deadline_ns;
}

// This and the next are out of line, or the flattened Loop::Run would hold several copies of each.
[[gnu::noinline]] TimerQueue::Entry* TimerQueue::PopDue(int64_t now_ns, uint64_t order_limit) {
  if (NextDeadlineNs() > now_ns || heap_.empty()) return nullptr;
  const Node first = heap_.front();
  if (first.order >= order_limit) return nullptr;
  first.entry->index_ = kNotPending;
  Erase(0);
  return first.entry;
}

[[gnu::noinline]] void TimerQueue::ApplyStaged() {
  for (Ghost& ghost : std::span(removed_).first(removed_count_)) {
    heap_[ghost.index_].entry = &ghost;
    PrefetchAround<kArity>(heap_, ghost.index_);
  }
  for (const Node& node : std::span(inserted_).first(std::exchange(inserted_count_, 0))) {
    if (removed_count_ > 0) {
      Settle(removed_[--removed_count_].index_, node);
    } else {
      heap_.push_back(node);
      Settle(heap_.size() - 1, node);
    }
  }
  while (removed_count_ > 0) Erase(removed_[--removed_count_].index_);
}

void TimerQueue::Erase(size_t hole) {
  const Node last = heap_.back();
  heap_.pop_back();
  if (hole < heap_.size()) Settle(hole, last);
}

inline size_t TimerQueue::LeastChild(size_t first) const {
  if (first + kArity > heap_.size()) {
    return std::min_element(heap_.data() + first, heap_.data() + heap_.size()) - heap_.data();
  }
  // Which child is least is a toss-up, so it is worked out and not predicted.
  static_assert(kArity == 4);
  const size_t left = first + static_cast<size_t>(heap_[first + 1] < heap_[first]);
  const size_t right = first + 2 + static_cast<size_t>(heap_[first + 3] < heap_[first + 2]);
  return left + (right - left) * static_cast<size_t>(heap_[right] < heap_[left]);
}

void TimerQueue::Settle(size_t hole, const Node& node) {
  const size_t start = hole;
  while (hole > 0) {
    const size_t parent = (hole - 1) / kArity;
    if (!(node < heap_[parent])) break;
    Place(hole, heap_[parent]);
    hole = parent;
  }
  if (hole == start) {
    while (hole * kArity + 1 < heap_.size()) {
      const size_t least = LeastChild(hole * kArity + 1);
      if (!(heap_[least] < node)) break;
      Place(hole, heap_[least]);
      hole = least;
    }
  }
  Place(hole, node);
}

void TimerQueue::Place(size_t index, const Node& node) {
  heap_[index] = node;
  node.entry->index_ = index;
}

}  // namespace gyre::internal
