// Takes each request to the owner of its partition, and keeps at it while owners die and change.
//
// Every partition has a lane, with one batch in flight at a time, so no submission overtakes
// another. Whatever may have to be sent twice carries a token, so none is accepted twice.
// A request that is addressed to one kernel takes no lane, and is sent once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "gyre/internal/peer.pb.h"
#include "kernel/internal/list.h"
#include "kernel/phase_handles.h"
#include "kernel/timer.h"
#include "services/common/job_id.h"
#include "services/protocol/records.h"
#include "services/protocol/shared_reply.h"

namespace gyre {

// Carries requests to incarnations, this one included, in order. All that it is given in one
// callback arrives in one callback. It tells the router of replies and of lost links, never inside
// Send. The requests are encoded.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual void Send(uint64_t incarnation, std::string_view request) = 0;
};

// Used on the loop's thread.
class Router {
 public:
  class Caller;

  // How long a request waits for its partition to have an owner.
  static constexpr absl::Duration kHold = absl::Seconds(10);

  // `sender` must be no other router's; 0 picks one at random.
  Router(Loop& loop, Transport& transport, uint64_t sender = 0);
  ~Router();

  // By partition; 0 for none. With `stopping`, none will come.
  void SetOwners(const std::array<uint64_t, kPartitionCount>& owners, bool stopping);

  // The incarnations that can be addressed, this one included.
  const absl::flat_hash_set<uint64_t>& members() const { return members_; }
  void SetMembers(absl::flat_hash_set<uint64_t> members);
  // Replaces the callback that is called when they have changed. It may be null.
  void WatchMembers(Callback on_change) { on_members_changed_ = std::move(on_change); }

  void OnReply(internal::Reply&& reply);
  // No more replies will come for what has been sent to this incarnation.
  void OnLost(uint64_t incarnation);

 private:
  struct Session;

  // Its link is in its session's list, or in the orphans'.
  struct Entry : internal::Link {
    enum class Stage : uint8_t { kInLane, kInFlight, kStanding };

    uint64_t number = 0;
    std::string request;  // Encoded, without what the router adds.
    std::shared_ptr<Session> session;
    uint64_t tag = 0;
    size_t weight = 0;
    uint64_t sent_to = 0;
    std::optional<uint64_t> sequence;  // Of the router's token, once it has been sent with one.
    const Entry* sent_next = nullptr;  // Only to prefetch: its reply is likely to come next.
    Partition partition = 0;
    Stage stage = Stage::kInLane;
    internal::Request::AskCase ask = internal::Request::ASK_NOT_SET;
    bool encode = false;
    bool defer_large = false;
    bool needs_token = false;
    bool addressed = false;  // To `sent_to`, whatever that owns.
  };

  struct Lane {
    enum class State { kIdle, kScheduled, kInFlight, kParked };

    State state = State::kIdle;
    // Numbers of entries; those of callers that have gone are skipped.
    std::deque<uint64_t> waiting;
    std::vector<uint64_t> in_flight;
    size_t unanswered = 0;
    uint64_t sent_to = 0;
    // Since when no owner has taken its requests; 0 if one does.
    int64_t stuck_since_ns = 0;
    uint64_t next_sequence = 0;
  };

  // What one iteration may still send.
  struct Budget {
    bool spent() const { return requests <= 0 || bytes <= 0; }
    int64_t requests;
    int64_t bytes;
  };

  // With no `member`, it goes to the owner of its partition.
  void Add(const std::shared_ptr<Session>& session, uint64_t tag, const internal::Request& request,
           std::optional<uint64_t> member);
  size_t PlaceOf(uint64_t number) const { return number & (entries_.size() - 1); }
  Entry& NewEntry();
  Entry* Find(uint64_t number);
  void Erase(Entry& entry);
  void SetWeight(Entry& entry, size_t weight);
  void Requeue(Entry& entry);

  void Schedule(Partition partition);
  void Dispatch();
  void SendBatch(Partition partition, Budget& budget);
  void SendAddressed(Budget& budget);
  void Transmit(Entry& entry, const std::optional<Token>& token = {});
  void PrefetchScheduled() const;
  bool RefuseIfBehindRefused(Entry& entry);
  void FanOut(internal::Reply&& reply);
  void Settle(Entry& entry, internal::Reply& reply);
  void EndBatch(Partition partition);
  void Park(Lane& lane);
  void RetryParked();

  void Close(Session& session);
  void Abort(Session& session, const absl::Status& reason);
  void DropOrphans(Budget& budget);

  Loop& loop_;
  Transport& transport_;
  // In the tokens of submissions that came without one.
  const uint64_t sender_;
  std::array<uint64_t, kPartitionCount> owners_{};
  bool stopping_ = false;
  absl::flat_hash_set<uint64_t> members_;
  Callback on_members_changed_;

  // An entry's place is its number modulo the size, a power of two; a number whose place is taken
  // is skipped. So entries that are used together lie together.
  std::vector<std::unique_ptr<Entry>> entries_;
  size_t entry_count_ = 0;
  uint64_t last_number_ = 0;
  std::array<uint64_t, 8> last_sent_{};  // Numbers, by the low bits of where they went.
  size_t weight_ = 0;
  std::array<Lane, kPartitionCount> lanes_;
  std::deque<Partition> scheduled_;
  std::deque<uint64_t> addressed_;  // Numbers of entries that have not been sent.
  // Those that may have a request which no lane is waiting for.
  absl::flat_hash_set<uint64_t> awaited_owners_;
  internal::List<Entry> orphans_;  // Of callers that have gone.
  Immediate dispatcher_;
  Timer retry_timer_;
};

// One call of one client. Its submissions for one actor are accepted in the order sent, and once
// one is refused for want of room, so are the rest. It must not outlive its router.
class Router::Caller {
 public:
  explicit Caller(Router& router);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() { Close(); }

 protected:
  // The request needs no number or partition. Does nothing after Close.
  void Send(uint64_t tag, const internal::Request& request);
  // Likewise, but to one kernel. If that is no member, or the link to it is lost, the last reply
  // has `retry`; the request may or may not have taken effect.
  void SendTo(uint64_t member, uint64_t tag, const internal::Request& request);
  // Drops its requests. Submissions that have not been answered may or may not take effect.
  void Close();

  // Roughly the memory of its submissions that have not been answered.
  size_t submitting_bytes() const;
  // Whether all of its requests have had their last reply.
  bool idle() const;

  // A standing request gets several replies, and starts over when its owner changes.
  virtual void OnReply(uint64_t tag, internal::Reply& reply, bool last) = 0;
  // The same for a reply that other callers get too. By default OnReply gets a copy.
  virtual void OnSharedReply(uint64_t tag, const std::shared_ptr<const SharedReply>& reply,
                             bool last);
  // The caller has been closed, and should try again later. It is all of its requests that end,
  // since to fail one and let a later one through would break their order.
  virtual void OnAbort(const absl::Status& reason) = 0;

 private:
  friend class Router;

  Router& router_;
  const std::shared_ptr<Session> session_;
};

}  // namespace gyre
