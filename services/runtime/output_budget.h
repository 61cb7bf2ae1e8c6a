// One budget for all the bytes that a process holds until its clients have read them.
//
// Clients that get the same bytes share one copy. When the budget is full, large replies that can
// be fetched at any time wait for room, and readers that are late are cut off. Events and outcomes
// cannot wait, so at twice the budget the readers that are furthest behind are cut off at once.
//
// All of it is used on the loop's thread, and the budget must outlive the rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "kernel/internal/list.h"
#include "kernel/loop.h"
#include "kernel/phase_handles.h"
#include "kernel/timer.h"

namespace gyre {

class OutputBudget {
 public:
  class Block;
  class Queue;
  class Reservation;
  using Bytes = std::shared_ptr<const Block>;

  // A reader is late once a message has waited for this long, and a second more for each MiB of it.
  static constexpr absl::Duration kPatience = absl::Seconds(5);
  // What to tell a reader that is cut off.
  static constexpr char kTooSlow[] =
      "the client is too slow: it has left replies unread, and the server needs their memory";

  explicit OutputBudget(Loop& loop, size_t limit_bytes = size_t{64} << 20);
  ~OutputBudget();

  // Raises the limit, if need be, to leave room for several replies with payloads of this size.
  void AllowFor(size_t max_payload_bytes);

  Bytes Hold(std::string text);
  // The bytes that are held under this key, if there are any, or else those that `make` gives.
  Bytes Share(std::string key, absl::FunctionRef<std::string()> make);

  size_t used_bytes() const { return held_bytes_ + backlog_bytes_; }
  // Whether whatever fills a backlog should pause. It leaves half of the budget to replies.
  bool backlogs_full() const { return used_bytes() >= limit_bytes_ / 2; }

 private:
  // Sees to it that Review runs, if there is anything for it to do.
  void OnChange();
  void Review();
  void CutOffSlowReaders();
  void Grant(bool newest);

  Loop& loop_;
  size_t limit_bytes_;
  size_t held_bytes_ = 0;
  size_t backlog_bytes_ = 0;
  size_t reserved_bytes_ = 0;
  absl::flat_hash_map<std::string, std::weak_ptr<const Block>> shared_;
  internal::List<Queue> queues_;     // Those that hold anything.
  std::list<Reservation*> waiting_;  // Oldest first.
  bool newest_next_ = false;
  Immediate soon_;
  Timer ticker_;
  // Kept for a moment after its last reader, since more are likely to come.
  Bytes popular_;
  Timer popular_timer_;
};

// Counts against the budget, once, for as long as it exists.
class OutputBudget::Block {
 public:
  Block(OutputBudget& budget, std::string text, std::string key);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  // Any thread may keep and read a copy of this pointer.
  const std::shared_ptr<const std::string>& text() const { return text_; }
  size_t size() const { return text_->size(); }

 private:
  OutputBudget& budget_;
  const std::shared_ptr<const std::string> text_;
  const std::string key_;
};

// The messages that one reader has yet to take. The one that is being written stays in it.
class OutputBudget::Queue : public internal::Link {
 public:
  struct Message {
    size_t size() const { return head.size() + body->size(); }

    std::string head;  // A few bytes that are this reader's own.
    Bytes body;
    int64_t since_ns;
  };

  // Must drop all but what is being written and, with `at_once`, that too. It may destroy the
  // queue, but no other.
  using CutOff = absl::AnyInvocable<void(bool at_once)>;

  Queue(OutputBudget& budget, CutOff cut_off) : budget_(budget), cut_off_(std::move(cut_off)) {}
  ~Queue();

  const std::deque<Message>& messages() const { return messages_; }
  bool empty() const { return messages_.empty(); }
  // Roughly the memory that it would take if it shared nothing.
  size_t bytes() const { return bytes_; }

  void Push(Bytes body, std::string head = {});
  void PopFront();
  void KeepFirst(size_t count);

  // For an owner that keeps its messages elsewhere, and stops adding to them while backlogs_full().
  // Such a reader is cut off only if it is late.
  void SetBacklog(size_t bytes);
  // It has begun to write a message of the backlog.
  void OnBacklogWrite(size_t bytes);

 private:
  friend class OutputBudget;

  void Uncount(const Message& message);
  void Relink();

  OutputBudget& budget_;
  CutOff cut_off_;
  std::deque<Message> messages_;
  size_t bytes_ = 0;
  size_t backlog_bytes_ = 0;
  size_t backlog_write_bytes_ = 0;
  int64_t backlog_since_ns_ = 0;
  bool was_cut_off_ = false;
};

// Room for a reply that has yet to be fetched. Destroy it once that has come.
class OutputBudget::Reservation {
 public:
  // Calls `granted` from the loop when there is room.
  Reservation(OutputBudget& budget, size_t bytes, Callback granted);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

 private:
  friend class OutputBudget;

  OutputBudget& budget_;
  const size_t bytes_;
  Callback granted_;  // Null once it has been called.
  std::list<Reservation*>::iterator place_;
};

}  // namespace gyre
