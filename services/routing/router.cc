#include "services/routing/router.h"

#include <optional>
#include <ranges>
#include <utility>

#include "absl/random/random.h"
#include "services/common/prefetch.h"
#include "services/protocol/placement.h"
#include "services/protocol/reports.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::Reply;
using internal::Request;

// Roughly the memory of a request, here and at its owner, less its encoding.
constexpr size_t kEntryBytes = 384;
constexpr size_t kMaxBytes = size_t{1} << 30;
constexpr size_t kFirstPlaces = 1024;
// Room for a token, a number and a partition.
constexpr size_t kAddedBytes = 48;

// About a millisecond of work, for an owner that is this kernel.
constexpr int64_t kRequestsPerIteration = 1024;
constexpr int64_t kBytesPerIteration = int64_t{4} << 20;

constexpr size_t kMaxRefusedActors = 65'536;
constexpr absl::Duration kRetryEvery = absl::Milliseconds(10);

// Nothing, unless the encoded request submits a job with a key.
std::optional<uint64_t> ActorOf(std::string_view encoded) {
  Request request;
  if (!Decode(encoded, request) || request.submit().job().key().empty()) return {};
  return HashActor(request.submit().job().kind(), request.submit().job().key());
}

}  // namespace

// What outlives a caller, until its entries have been cleared away.
struct Router::Session {
  Caller* caller = nullptr;  // Null once closed.
  internal::List<Entry> entries;
  size_t submitting_bytes = 0;
  // When it is full, it stands for all actors.
  absl::flat_hash_set<uint64_t> refused_actors;
};

Router::Caller::Caller(Router& router) : router_(router), session_(std::make_shared<Session>()) {
  session_->caller = this;
}
void Router::Caller::Send(uint64_t tag, const Request& request) {
  if (session_->caller != nullptr) router_.Add(session_, tag, request, {});
}
void Router::Caller::SendTo(uint64_t member, uint64_t tag, const Request& request) {
  if (session_->caller != nullptr) router_.Add(session_, tag, request, member);
}
void Router::Caller::Close() { router_.Close(*session_); }
size_t Router::Caller::submitting_bytes() const { return session_->submitting_bytes; }
bool Router::Caller::idle() const { return session_->entries.empty(); }
void Router::Caller::OnSharedReply(uint64_t tag, const std::shared_ptr<const SharedReply>& reply,
                                   bool last) {
  Reply copy = reply->get();
  OnReply(tag, copy, last);
}

Router::Router(Loop& loop, Transport& transport, uint64_t sender)
    : loop_(loop),
      transport_(transport),
      sender_(sender != 0 ? sender : absl::Uniform<uint64_t>(absl::BitGen()) | 1),
      entries_(kFirstPlaces),
      dispatcher_(loop),
      retry_timer_(loop) {}

Router::~Router() = default;

void Router::SetOwners(const std::array<uint64_t, kPartitionCount>& owners, bool stopping) {
  owners_ = owners;
  stopping_ = stopping;
  RetryParked();
}

void Router::SetMembers(absl::flat_hash_set<uint64_t> members) {
  if (members == members_) return;
  members_ = std::move(members);
  if (on_members_changed_ != nullptr) on_members_changed_();
}

void Router::Add(const std::shared_ptr<Session>& session, uint64_t tag, const Request& request,
                 std::optional<uint64_t> member) {
  if (weight_ >= kMaxBytes) {
    return Abort(*session, absl::UnavailableError(
                               "the kernel is at its limit of 1 GiB of requests in progress"));
  }
  Entry& entry = NewEntry();
  const size_t size = request.ByteSizeLong();
  entry.request.reserve(size + kAddedBytes);
  AppendSized(entry.request, request);
  entry.partition = PartitionFor(request, sender_ + entry.number);
  entry.ask = request.ask_case();
  entry.encode = request.encode();
  entry.defer_large = request.defer_large();
  entry.needs_token = request.has_submit() && request.submit().token().sender() == 0;
  entry.session = session;
  entry.tag = tag;
  session->entries.PushBack(entry);
  SetWeight(entry, kEntryBytes + size);
  if (!member.has_value()) return Requeue(entry);
  entry.addressed = true;
  entry.sent_to = *member;
  addressed_.push_back(entry.number);
  dispatcher_.Start([this] { Dispatch(); });
}

Router::Entry& Router::NewEntry() {
  if (2 * ++entry_count_ > entries_.size()) {
    for (auto& entry : std::exchange(entries_, decltype(entries_)(2 * entries_.size()))) {
      if (entry != nullptr) entries_[PlaceOf(entry->number)] = std::move(entry);
    }
  }
  while (entries_[PlaceOf(++last_number_)] != nullptr) continue;
  Entry& entry = *(entries_[PlaceOf(last_number_)] = std::make_unique<Entry>());
  entry.number = last_number_;
  return entry;
}

Router::Entry* Router::Find(uint64_t number) {
  Entry* entry = entries_[PlaceOf(number)].get();
  return entry != nullptr && entry->number == number ? entry : nullptr;
}

void Router::Erase(Entry& entry) {
  SetWeight(entry, 0);
  --entry_count_;
  entries_[PlaceOf(entry.number)].reset();
}

void Router::SetWeight(Entry& entry, size_t weight) {
  weight_ += weight - entry.weight;
  if (entry.ask == Request::kSubmit) entry.session->submitting_bytes += weight - entry.weight;
  entry.weight = weight;
}

void Router::Requeue(Entry& entry) {
  entry.stage = Entry::Stage::kInLane;
  Lane& lane = lanes_[entry.partition];
  lane.waiting.push_back(entry.number);
  if (lane.state == Lane::State::kIdle) Schedule(entry.partition);
}

void Router::Schedule(Partition partition) {
  lanes_[partition].state = Lane::State::kScheduled;
  scheduled_.push_back(partition);
  dispatcher_.Start([this] { Dispatch(); });
}

void Router::Dispatch() {
  Budget budget{kRequestsPerIteration, kBytesPerIteration};
  SendAddressed(budget);
  while (!scheduled_.empty() && !budget.spent()) {
    const Partition partition = scheduled_.front();
    scheduled_.pop_front();
    PrefetchScheduled();
    SendBatch(partition, budget);
  }
  DropOrphans(budget);
  if (!scheduled_.empty() || !addressed_.empty() || !orphans_.empty()) {
    dispatcher_.Start([this] { Dispatch(); });
  }
}

void Router::SendAddressed(Budget& budget) {
  // Half of the budget is left to the lanes.
  for (; !addressed_.empty() && budget.requests > kRequestsPerIteration / 2; --budget.requests) {
    Entry* entry = Find(addressed_.front());
    addressed_.pop_front();
    if (entry == nullptr || entry->session->caller == nullptr) continue;
    if (members_.contains(entry->sent_to)) {
      entry->stage = Entry::Stage::kInFlight;
      awaited_owners_.insert(entry->sent_to);
      Transmit(*entry);
    } else {
      Reply reply = RetryReply(entry->number);
      Settle(*entry, reply);
    }
  }
}

void Router::SendBatch(Partition partition, Budget& budget) {
  Lane& lane = lanes_[partition];
  lane.sent_to = owners_[partition];
  if (lane.sent_to == 0) return Park(lane);
  std::optional<uint64_t> first_sequence;
  while (!lane.waiting.empty() && !budget.spent()) {
    Entry* entry = Find(lane.waiting.front());
    lane.waiting.pop_front();
    --budget.requests;
    if (entry == nullptr || entry->session->caller == nullptr) continue;
    if (RefuseIfBehindRefused(*entry)) continue;
    std::optional<Token> token;
    if (entry->needs_token) {
      if (!entry->sequence.has_value()) entry->sequence = lane.next_sequence++;
      // Whatever this lane sent before, and does not send again here, has been answered.
      if (!first_sequence.has_value()) first_sequence = entry->sequence;
      token = {sender_, *entry->sequence, *first_sequence};
    }
    entry->stage = Entry::Stage::kInFlight;
    entry->sent_to = lane.sent_to;
    lane.in_flight.push_back(entry->number);
    budget.bytes -= static_cast<int64_t>(entry->weight);
    Transmit(*entry, token);
    // One request is enough to learn whether there is an owner yet.
    if (lane.stuck_since_ns != 0) break;
  }
  lane.state = Lane::State::kInFlight;
  lane.unanswered = lane.in_flight.size();
  if (lane.unanswered == 0) EndBatch(partition);
}

// The entries of the lane after the next, and then the requests of the next.
void Router::PrefetchScheduled() const {
  for (size_t turn = 0; turn < std::min<size_t>(scheduled_.size(), 2); ++turn) {
    for (const uint64_t number : lanes_[scheduled_[turn]].waiting | std::views::take(8)) {
      const Entry* entry = entries_[PlaceOf(number)].get();
      if (entry != nullptr) turn == 0 ? PrefetchStart(entry->request) : Prefetch(entry);
    }
  }
}

void Router::Transmit(Entry& entry, const std::optional<Token>& token) {
  uint64_t& last = last_sent_[entry.sent_to % last_sent_.size()];
  if (Entry* before = Find(std::exchange(last, entry.number))) before->sent_next = &entry;
  ShortMessage added;
  added.Varint(Request::kNumberFieldNumber, entry.number)
      .Varint(Request::kPartitionFieldNumber, entry.partition);
  if (token.has_value()) {
    added.Message(Request::kSubmitFieldNumber,
                  ShortMessage().Message(internal::Submission::kTokenFieldNumber, token->Encode()));
  }
  const size_t size = entry.request.size();
  entry.request.append(added.encoded());
  transport_.Send(entry.sent_to, entry.request);
  entry.request.resize(size);
}

bool Router::RefuseIfBehindRefused(Entry& entry) {
  const absl::flat_hash_set<uint64_t>& refused = entry.session->refused_actors;
  if (refused.empty()) return false;
  const std::optional<uint64_t> actor = ActorOf(entry.request);
  if (!actor.has_value()) return false;
  if (refused.size() < kMaxRefusedActors && !refused.contains(*actor)) return false;
  Reply reply = ErrorReply(
      0, absl::ResourceExhaustedError("a backlog was full for an earlier job of this stream, which "
                                      "this one must not overtake; send both again on a new one"));
  Settle(entry, reply);
  return true;
}

void Router::OnReply(Reply&& reply) {
  if (!reply.numbers().empty()) return FanOut(std::move(reply));
  Entry* entry = Find(reply.number());
  if (entry == nullptr || entry->stage == Entry::Stage::kInLane) return;
  Prefetch(entry->sent_next);
  if (entry->addressed) return Settle(*entry, reply);
  const Partition partition = entry->partition;
  const bool in_flight = entry->stage == Entry::Stage::kInFlight;
  if (!reply.retry()) {
    Settle(*entry, reply);
  } else if (!in_flight) {
    Requeue(*entry);
  }
  if (in_flight && --lanes_[partition].unanswered == 0) EndBatch(partition);
}

void Router::FanOut(Reply&& reply) {
  const std::vector<uint64_t> numbers(reply.numbers().begin(), reply.numbers().end());
  const bool last = !reply.more();
  const auto shared = std::make_shared<const SharedReply>(std::move(reply));
  for (const uint64_t number : numbers) {
    Entry* entry = Find(number);
    if (entry == nullptr || entry->stage != Entry::Stage::kStanding) continue;
    const std::shared_ptr<Session> session = entry->session;
    const uint64_t tag = entry->tag;
    if (last) Erase(*entry);
    if (session->caller != nullptr) session->caller->OnSharedReply(tag, shared, last);
  }
}

void Router::Settle(Entry& entry, Reply& reply) {
  const std::shared_ptr<Session> session = entry.session;
  const uint64_t tag = entry.tag;
  // A wait asks for the outcome alone.
  const bool wanted = entry.ask != Request::kWait || !reply.more();
  if (reply.report().code() == static_cast<int>(absl::StatusCode::kResourceExhausted) &&
      session->refused_actors.size() < kMaxRefusedActors) {
    if (const auto actor = ActorOf(entry.request)) session->refused_actors.insert(*actor);
  }
  const bool stands = reply.more();
  if (stands && entry.ask == Request::kSubmit) {
    // Should the owner change, it is the job that the next one is asked about.
    SetWeight(entry, 0);
    ShortMessage wait;
    wait.Fixed64(Request::kWaitFieldNumber,
                 ParseJobId(reply.report().job().id()).value_or(reply.job()));
    if (entry.encode) wait.Varint(Request::kEncodeFieldNumber, 1);
    if (entry.defer_large) wait.Varint(Request::kDeferLargeFieldNumber, 1);
    std::string(wait.encoded()).swap(entry.request);
    entry.ask = Request::kWait;
    entry.needs_token = false;
    SetWeight(entry, kEntryBytes);
  }
  if (stands && entry.ask == Request::kWatch && !std::exchange(entry.defer_large, true)) {
    // Its caller had room for this state. Should the owner change, all watchers get it at once.
    AppendVarint(entry.request, Request::kDeferLargeFieldNumber, 1);
  }
  if (stands) {
    entry.stage = Entry::Stage::kStanding;
    awaited_owners_.insert(entry.sent_to);
    if (!entry.linked()) orphans_.PushBack(entry);
    if (session->caller == nullptr) dispatcher_.Start([this] { Dispatch(); });
  } else {
    Erase(entry);
  }
  if (session->caller != nullptr && wanted) session->caller->OnReply(tag, reply, /*last=*/!stands);
}

void Router::EndBatch(Partition partition) {
  Lane& lane = lanes_[partition];
  bool bounced = false;
  for (const uint64_t number : std::views::reverse(lane.in_flight)) {
    Entry* entry = Find(number);
    if (entry == nullptr || entry->stage != Entry::Stage::kInFlight) continue;
    bounced = true;
    if (entry->session->caller == nullptr) {
      Erase(*entry);
    } else {
      entry->stage = Entry::Stage::kInLane;
      lane.waiting.push_front(number);
    }
  }
  lane.in_flight.clear();
  if (bounced) return Park(lane);
  lane.stuck_since_ns = 0;
  lane.state = Lane::State::kIdle;
  if (!lane.waiting.empty()) Schedule(partition);
}

void Router::OnLost(uint64_t incarnation) {
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    const Lane& lane = lanes_[partition];
    if (lane.state == Lane::State::kInFlight && lane.sent_to == incarnation) EndBatch(partition);
  }
  if (awaited_owners_.erase(incarnation) == 0) return;
  std::vector<uint64_t> unanswerable;
  for (const std::unique_ptr<Entry>& entry : entries_) {
    if (entry == nullptr || entry->stage == Entry::Stage::kInLane) continue;
    if (entry->sent_to != incarnation) continue;
    if (entry->addressed) {
      unanswerable.push_back(entry->number);
    } else {
      Requeue(*entry);
    }
  }
  // After the loop, since a caller may add entries.
  for (const uint64_t number : unanswerable) OnReply(RetryReply(number));
}

void Router::Park(Lane& lane) {
  lane.state = Lane::State::kParked;
  if (lane.stuck_since_ns == 0) lane.stuck_since_ns = loop_.NowNs();
  if (!retry_timer_.active()) retry_timer_.Start(kRetryEvery, [this] { RetryParked(); });
}

void Router::RetryParked() {
  const int64_t give_up_ns = loop_.NowNs() - absl::ToInt64Nanoseconds(kHold);
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    Lane& lane = lanes_[partition];
    if (lane.state != Lane::State::kParked) continue;
    if (!stopping_ && lane.stuck_since_ns > give_up_ns && !lane.waiting.empty()) {
      Schedule(partition);
      continue;
    }
    lane.state = Lane::State::kIdle;
    lane.stuck_since_ns = 0;
    const absl::Status reason = absl::UnavailableError(
        stopping_ ? "the server is shutting down"
                  : "no kernel has been able to take this request for 10s; see the server's log");
    for (const uint64_t number : std::exchange(lane.waiting, {})) {
      if (const Entry* entry = Find(number)) Abort(*entry->session, reason);
    }
  }
}

void Router::Close(Session& session) {
  session.caller = nullptr;
  if (session.entries.empty()) return;
  orphans_.Append(session.entries);
  dispatcher_.Start([this] { Dispatch(); });
}

void Router::Abort(Session& session, const absl::Status& reason) {
  Caller* caller = session.caller;
  Close(session);
  if (caller != nullptr) caller->OnAbort(reason);
}

void Router::DropOrphans(Budget& budget) {
  // Under full load this still makes progress, at half the pace.
  budget.requests += kRequestsPerIteration / 2;
  for (; budget.requests > 0 && !orphans_.empty(); --budget.requests) {
    Entry& entry = orphans_.PopFront();
    // Its lane is counting on the reply, which will clear it away.
    if (entry.stage == Entry::Stage::kInFlight) continue;
    if (entry.stage == Entry::Stage::kStanding) {
      AppendVarint(entry.request, Request::kWithdrawFieldNumber, 1);
      Transmit(entry);
    }
    Erase(entry);
  }
}

}  // namespace gyre
