// The service that takes each request to the owner of its partition, and keeps at it while owners
// die and change. A request that is addressed to one kernel is sent once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "kernel/timer.h"
#include "services/routing/owners.h"
#include "services/routing/submissions.h"

namespace gyre {

// Carries batches of requests to incarnations, this one included, in order. It tells the router of
// replies and of lost links, never inside Send.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual void Send(uint64_t incarnation, std::vector<Request> requests) = 0;
};

// Used on the loop's thread. Services ask it through a Requester.
class Router final : public Service {
 public:
  // How long a request waits for its partition to have an owner.
  static constexpr absl::Duration kWaitForOwner = absl::Seconds(10);

  // `sender` must be no other router's; 0 picks one at random.
  Router(Birth& birth, Transport& transport, uint64_t sender = 0);
  ~Router() override;

  // The messages of requesters. With a `member` of 0, a request goes to its partition's owner.
  void Ask(std::shared_ptr<Session> session, uint64_t member, uint64_t tag,
           std::shared_ptr<RequestBody> body);
  void Submit(std::shared_ptr<Session> session, Submission submission);
  void Close(std::shared_ptr<Session> session);

  // For its transport.
  void OnReplies(std::vector<Reply> replies);
  // No more replies will come for what has been sent to this incarnation.
  void OnLost(uint64_t incarnation);
  // By partition; 0 for none. With `stopping`, none will come.
  void SetOwners(const std::array<uint64_t, kPartitionCount>& owners, bool stopping);
  // The incarnations that can be addressed, this one included, and those whose loops are blocked.
  void SetMembers(absl::flat_hash_set<uint64_t> members,
                  absl::flat_hash_set<uint64_t> blocked = {});

  // Any service may read these.
  const absl::flat_hash_set<uint64_t>& members() const { return members_; }
  bool IsBlocked(uint64_t member) const { return owners_.IsBlocked(member); }
  // Replaces the callback that is called when the members have changed. It may be null.
  void WatchMembers(Callback on_change) { on_members_changed_ = std::move(on_change); }

 private:
  // A partition that has no owner, or whose owner has sent a request back.
  struct Stuck {
    int64_t since_ns = 0;
    std::map<uint64_t, uint64_t> parked;  // Numbers of entries, by their first.
    // One request is enough to learn whether there is an owner yet.
    uint64_t probe = 0;
  };

  // Aborts the session instead, if the router has too much in progress.
  bool Admits(const std::shared_ptr<Session>& session);
  Partition PickPartition();
  void LeaveBlockedKernels();
  Entry& NewEntry(const std::shared_ptr<Session>& session, Partition partition);
  Entry* Find(uint64_t number) const;
  void Erase(Entry& entry);
  void SetWeight(Entry& entry, size_t weight);

  void Queue(const Entry& entry);
  void Dispatch();
  void SendOrPark(Entry& entry);
  // Whether all of its partitions have the owner of the first, and none is stuck.
  bool CanGoWhole(const Entry& entry) const;
  void Split(Entry& whole);
  void ReleaseFollowers(Entry& entry);
  void Transmit(Entry& entry);
  void Park(const Entry& entry);
  void Probe();

  void OnReply(Reply& reply);
  void Settle(Entry& entry, uint32_t index, Answer answer);
  void SettleSubmission(Entry& entry);
  // An orphan that was waiting for its first reply can be withdrawn now.
  void RequeueIfOrphan(Entry& entry);
  void SendAgain(Entry& entry);
  void Abort(const std::shared_ptr<Session>& session, const absl::Status& reason);
  void WithdrawWaits(const Entry& submission);
  // Returns how many requests that took.
  size_t DropOrphan(Entry& orphan);

  Transport& transport_;
  Owners owners_;
  bool stopping_ = false;
  absl::flat_hash_set<uint64_t> members_;
  Callback on_members_changed_;
  Deliveries deliveries_{*this};
  Submissions submissions_;

  absl::flat_hash_map<uint64_t, std::unique_ptr<Entry>> entries_;
  // Those that any kernel can answer, such as lists, by their first numbers.
  absl::flat_hash_map<uint64_t, Entry*> placeless_;
  uint64_t last_number_ = 0;
  size_t weight_ = 0;
  std::deque<uint64_t> unsent_;
  std::map<Partition, Stuck> stuck_;
  internal::List<Entry> orphans_;  // Of sessions that have been dropped.
  std::map<uint64_t, std::vector<Request>> outgoing_;
  Part dispatcher_{*this, [this] { Dispatch(); }};
  Timer probe_timer_;
};

}  // namespace gyre
