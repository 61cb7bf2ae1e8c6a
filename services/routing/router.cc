#include "services/routing/router.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/random/random.h"
#include "services/common/rare_path.h"
#include "services/protocol/placement.h"
#include "services/protocol/reports.h"

namespace gyre {
namespace {

using Stage = Entry::Stage;

// Roughly the memory of a request, here and at its owner, less its contents.
constexpr size_t kEntryBytes = 512;
constexpr size_t kAwaitedJobBytes = 128;
constexpr size_t kMaxBytes = size_t{1} << 30;

// About a millisecond of work for an owner.
constexpr size_t kRequestsPerTurn = 1024;
constexpr size_t kBytesPerTurn = size_t{1} << 20;

constexpr absl::Duration kProbeEvery = absl::Milliseconds(10);

size_t SizeOf(const RequestBody& body) {
  if (const auto* request = std::get_if<internal::Request>(&body)) return request->ByteSizeLong();
  size_t bytes = 0;
  if (const auto* steps = std::get_if<Steps>(&body)) {
    for (const NewStep& step : steps->steps) bytes += WeightOf(step);
    return bytes;
  }
  for (const Outcome& outcome : std::get<Completion>(body).outcomes) bytes += WeightOf(outcome);
  return bytes;
}

std::optional<Partition> PlaceOf(const RequestBody& body) {
  if (const auto* request = std::get_if<internal::Request>(&body)) return PartitionFor(*request);
  if (const auto* steps = std::get_if<Steps>(&body))
    return PartitionOf(steps->steps.front().lease.first);
  return PartitionOf(std::get<Completion>(body).outcomes.front().lease.first);
}

// The broker bounds these itself, and they are what ends the waits that may have filled the router.
bool IsFromBroker(uint64_t member, const RequestBody& body) {
  const auto* request = std::get_if<internal::Request>(&body);
  return member != 0 || request == nullptr || request->has_hold() || request->has_loss();
}

std::shared_ptr<RequestBody> WaitFor(const Entry& entry, const Entry::Job& job) {
  internal::Request request;
  request.set_wait(job.id);
  request.set_defer_large(entry.defer_large);
  return std::make_shared<RequestBody>(std::move(request));
}

// In ascending order.
std::vector<uint64_t> NumbersOf(const auto& entries, absl::FunctionRef<bool(const Entry&)> wanted) {
  std::vector<uint64_t> numbers;
  for (const auto& [key, entry] : entries) {
    if (wanted(*entry)) numbers.push_back(entry->number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Whether a copy of the refused job that came a little later could be accepted.
bool MayNotLast(const absl::Status& refusal) {
  return absl::IsResourceExhausted(refusal) || absl::IsAlreadyExists(refusal);
}

}  // namespace

Router::Router(Birth& birth, Transport& transport, uint64_t sender)
    : Service(birth, ServiceId::kRouter),
      transport_(transport),
      owners_(loop()),
      submissions_(deliveries_, sender != 0 ? sender : absl::Uniform<uint64_t>(absl::BitGen()) | 1),
      probe_timer_(loop()) {}

Router::~Router() = default;

void Router::SetOwners(const std::array<uint64_t, kPartitionCount>& owners, bool stopping) {
  owners_.Set(owners);
  stopping_ = stopping;
  Probe();
}

void Router::SetMembers(absl::flat_hash_set<uint64_t> members,
                        absl::flat_hash_set<uint64_t> blocked) {
  owners_.SetBlocked(std::move(blocked));
  LeaveBlockedKernels();
  if (members == members_) return;
  members_ = std::move(members);
  if (on_members_changed_ != nullptr) on_members_changed_();
}

// Every stall of any kernel leads here. A search of all the entries could be a stall itself, and
// then the kernels would never again do anything else.
void Router::LeaveBlockedKernels() {
  const auto is_stranded = [this](const Entry& entry) {
    return owners_.IsBlocked(owners_.Of(entry.partition));
  };
  for (const uint64_t number : NumbersOf(placeless_, is_stranded)) {
    const Partition elsewhere = PickPartition();
    if (owners_.IsBlocked(owners_.Of(elsewhere))) break;
    Entry& entry = *Find(number);
    entry.partition = elsewhere;
    SendAgain(entry);
  }
}

void Router::Ask(std::shared_ptr<Session> session, uint64_t member, uint64_t tag,
                 std::shared_ptr<RequestBody> body) {
  if (IsFromBroker(member, *body) ? session->dropped : !Admits(session)) return;
  const std::optional<Partition> partition = PlaceOf(*body);
  Entry& entry = NewEntry(session, partition.has_value() ? *partition : PickPartition());
  entry.tag = tag;
  entry.addressed = member != 0;
  entry.sent_to = member;
  if (!entry.addressed && !partition.has_value()) placeless_[entry.first_number] = &entry;
  SetWeight(entry, kEntryBytes + SizeOf(*body));
  entry.body = std::move(body);
  Queue(entry);
}

void Router::Submit(std::shared_ptr<Session> session, Submission submission) {
  if (!Admits(session)) return;
  // The entries that take the jobs take this weight with them.
  for (const SubmittedJob& job : submission.jobs) weight_ += WeightOf(job);
  const auto pick = [this] { return PickPartition(); };
  const auto new_entry = [&](Partition partition) -> Entry& {
    Entry& entry = NewEntry(session, partition);
    Queue(entry);
    return entry;
  };
  Submissions::Divide(*session, submission, owners_, pick, new_entry);
}

void Router::Close(std::shared_ptr<Session> session) {
  session->dropped = true;
  orphans_.Append(session->entries);
  dispatcher_.Soon();
}

bool Router::Admits(const std::shared_ptr<Session>& session) {
  if (weight_ >= kMaxBytes) {
    Abort(session,
          absl::UnavailableError("the kernel is at its limit of 1 GiB of requests in progress"));
  }
  return !session->dropped;
}

Partition Router::PickPartition() {
  return owners_.PickPartition([this](Partition partition) { return stuck_.contains(partition); });
}

Entry& Router::NewEntry(const std::shared_ptr<Session>& session, Partition partition) {
  Entry& entry = *(entries_[++last_number_] = std::make_unique<Entry>());
  entry.first_number = entry.number = last_number_;
  entry.session = session;
  entry.partition = partition;
  session->entries.PushBack(entry);
  return entry;
}

Entry* Router::Find(uint64_t number) const {
  const auto found = entries_.find(number);
  return found == entries_.end() ? nullptr : found->second.get();
}

void Router::Erase(Entry& entry) {
  if (entry.is_submission()) submissions_.Release(entry);
  SetWeight(entry, 0);
  placeless_.erase(entry.first_number);
  entries_.erase(entry.number);
}

void Router::SetWeight(Entry& entry, size_t weight) {
  weight_ += weight - std::exchange(entry.weight, weight);
}

void Router::Queue(const Entry& entry) {
  unsent_.push_back(entry.number);
  dispatcher_.Soon();
}

void Router::Dispatch() {
  for (size_t count = 0, bytes = 0;
       !unsent_.empty() && count < kRequestsPerTurn && bytes < kBytesPerTurn; ++count) {
    Entry* entry = Find(unsent_.front());
    unsent_.pop_front();
    if (entry == nullptr || entry->stage != Stage::kUnsent || entry->session->dropped) continue;
    bytes += entry->weight;
    SendOrPark(*entry);
  }
  for (size_t count = 0; !orphans_.empty() && count < kRequestsPerTurn;) {
    count += DropOrphan(orphans_.PopFront());
  }
  for (auto& [incarnation, requests] : std::exchange(outgoing_, {})) {
    transport_.Send(incarnation, std::move(requests));
  }
  if (!unsent_.empty() || !orphans_.empty()) dispatcher_.Soon();
}

void Router::SendOrPark(Entry& entry) {
  if (entry.addressed) {
    if (members_.contains(entry.sent_to)) return Transmit(entry);
    return Settle(entry, 0, {.reply = {RetryReply(0)}});
  }
  if (entry.partitions.size() > 1 && !CanGoWhole(entry)) return Split(entry);
  const auto stuck = stuck_.find(entry.partition);
  entry.sent_to = owners_.Of(entry.partition);
  if (entry.sent_to == 0 || (stuck != stuck_.end() && stuck->second.probe != entry.number)) {
    return Park(entry);
  }
  if (entry.is_submission()) {
    submissions_.Prepare(entry);
    if (entry.unanswered == 0) return SettleSubmission(entry);
    owners_.OnSent(entry.sent_to);
  }
  Transmit(entry);
}

bool Router::CanGoWhole(const Entry& entry) const {
  const uint64_t owner = owners_.Of(entry.partition);
  return owner != 0 && std::ranges::all_of(entry.partitions, [&](Partition partition) {
           return owners_.Of(partition) == owner && !stuck_.contains(partition);
         });
}

void Router::Split(Entry& whole) {
  const auto new_entry = [&](Partition partition) -> Entry& {
    return NewEntry(whole.session, partition);
  };
  for (const Entry* part : Submissions::Split(whole, new_entry)) {
    weight_ += part->weight;
    whole.resent ? Park(*part) : Queue(*part);
  }
  ReleaseFollowers(whole);
  Erase(whole);
}

void Router::ReleaseFollowers(Entry& entry) {
  for (const Entry::Follower& each : std::exchange(entry.followers, {})) {
    Entry* follower = Find(each.number);
    if (follower == nullptr || --follower->behind > 0) continue;
    follower->stage = Stage::kUnsent;
    Queue(*follower);
  }
}

void Router::Transmit(Entry& entry) {
  entry.stage = Stage::kSent;
  const SharedCaller& caller = entry.session->caller;
  const bool named =
      ScopeOf(caller) != nullptr || std::holds_alternative<internal::Request>(*entry.body);
  outgoing_[entry.sent_to].push_back(
      {entry.number, entry.partition, false, entry.body, named ? caller : nullptr});
}

void Router::Park(const Entry& entry) {
  const auto [stuck, is_new] = stuck_.try_emplace(entry.partition);
  if (is_new) stuck->second.since_ns = loop().NowNs();
  if (stuck->second.probe == entry.number) stuck->second.probe = 0;
  stuck->second.parked[entry.first_number] = entry.number;
  if (!probe_timer_.active()) probe_timer_.Start(kProbeEvery, [this] { Probe(); });
}

void Router::Probe() {
  const int64_t give_up_ns = loop().NowNs() - absl::ToInt64Nanoseconds(kWaitForOwner);
  const absl::Status reason = absl::UnavailableError(
      stopping_ ? "the server is shutting down"
                : "no kernel has been able to take this request for 10s; see the server's log");
  for (auto next = stuck_.begin(); next != stuck_.end();) {
    Stuck& stuck = next->second;
    while (Find(stuck.probe) == nullptr && !stuck.parked.empty()) {
      Entry* entry = Find(stuck.parked.extract(stuck.parked.begin()).mapped());
      if (entry == nullptr || entry->session->dropped) continue;
      if (stopping_ || stuck.since_ns <= give_up_ns) {
        Abort(entry->session, reason);
      } else {
        stuck.probe = entry->number;
        Queue(*entry);
      }
    }
    next = Find(stuck.probe) == nullptr ? stuck_.erase(next) : std::next(next);
  }
  if (!stuck_.empty()) probe_timer_.Start(kProbeEvery, [this] { Probe(); });
}

void Router::OnReplies(std::vector<Reply> replies) {
  for (Reply& reply : replies) OnReply(reply);
}

void Router::OnReply(Reply& reply) {
  const auto sent = [this](uint64_t number) {
    Entry* entry = Find(number);
    return entry != nullptr && entry->stage >= Stage::kSent ? entry : nullptr;
  };
  if (!reply.head.numbers().empty()) {
    const auto numbers = std::move(*reply.head.mutable_numbers());
    auto indexes = std::move(*reply.head.mutable_indexes());
    indexes.Resize(numbers.size(), 0);
    const auto shared = std::make_shared<const SharedReply>(std::move(reply.head));
    for (int i = 0; i < numbers.size(); ++i) {
      if (Entry* entry = sent(numbers[i])) Settle(*entry, indexes[i], {.shared = shared});
    }
    return;
  }
  Entry* entry = sent(reply.head.number());
  if (entry == nullptr) return;
  if (reply.head.retry() && !entry->addressed) return SendAgain(*entry);
  const auto stuck = stuck_.find(entry->partition);
  if (stuck != stuck_.end() && stuck->second.probe == entry->number) {
    for (const auto& [first, number] : std::views::reverse(stuck->second.parked)) {
      unsent_.push_front(number);
    }
    stuck_.erase(stuck);
    dispatcher_.Soon();
  }
  if (reply.news.empty()) {
    const uint32_t index = reply.head.index();
    return Settle(*entry, index, {.reply = std::move(reply)});
  }
  submissions_.TakeNews(*entry, reply);
  SettleSubmission(*entry);
}

void Router::Settle(Entry& entry, uint32_t index, Answer answer) {
  if (entry.is_submission()) {
    if (entry.has_stray_copy && MayNotLast(StatusOf(answer.head().report()))) {
      Reached<"a refusal is withheld, since an earlier copy may arrive">();
      // A sender's next stream shuts that copy out, and so gets a refusal that it can trust.
      Abort(entry.session, absl::UnavailableError("a kernel's link was lost during a submission"));
    }
    submissions_.TakeReply(entry, index, std::move(answer));
    return SettleSubmission(entry);
  }
  answer.tag = entry.tag;
  answer.last = !answer.head().more();
  const auto* request = std::get_if<internal::Request>(entry.body.get());
  // A wait asks for the outcome alone.
  if (answer.last || request == nullptr || !request->has_wait()) {
    Deliveries::Delivery& delivery = deliveries_.Add(entry.session);
    delivery.finished = answer.last ? 1 : 0;
    delivery.answer = std::move(answer);
    if (delivery.answer.last) return Erase(entry);
  }
  if (request != nullptr && request->has_watch() && !request->defer_large()) {
    // Its requester had room for this state. Should the owner change, all watchers get it at once.
    internal::Request deferring = *request;
    deferring.set_defer_large(true);
    entry.body = std::make_shared<RequestBody>(std::move(deferring));
  }
  entry.stage = Stage::kStanding;
  RequeueIfOrphan(entry);
}

void Router::SettleSubmission(Entry& entry) {
  if (entry.unanswered > 0) return;
  if (entry.stage == Stage::kSent) owners_.OnAnswered(entry.sent_to);
  if (std::exchange(entry.stage, Stage::kStanding) != Stage::kStanding) {
    submissions_.Release(entry);
    SetWeight(entry, kEntryBytes + entry.awaited * kAwaitedJobBytes);
    ReleaseFollowers(entry);
  }
  if (entry.awaited == 0) return Erase(entry);
  RequeueIfOrphan(entry);
}

void Router::RequeueIfOrphan(Entry& entry) {
  if (!entry.linked()) orphans_.PushBack(entry);
  if (entry.session->dropped) dispatcher_.Soon();
}

void Router::SendAgain(Entry& entry) {
  if (entry.is_submission() && entry.stage == Stage::kSent) owners_.OnAnswered(entry.sent_to);
  // Its owner may have kept the other partitions, and the waits in them.
  if (entry.partitions.size() > 1) WithdrawWaits(entry);
  if (entry.session->dropped) return Erase(entry);
  // Of a job that has been accepted, it is the outcome that the next owner is asked for.
  for (const Entry::Job& job : entry.jobs) {
    if (job.stage != Entry::Job::Stage::kAwaited) continue;
    Entry& wait = NewEntry(entry.session, PartitionOf(job.id));
    wait.tag = job.tag;
    wait.body = WaitFor(entry, job);
    SetWeight(wait, kEntryBytes);
    Park(wait);
  }
  if (entry.is_submission()) {
    if (entry.unanswered == 0) return Erase(entry);
    Submissions::KeepUnanswered(entry);
    entry.resent = true;
    if (entry.partitions.size() > 1) return Split(entry);
  }
  auto held = entries_.extract(entry.number);
  entry.number = ++last_number_;
  entries_[entry.number] = std::move(held.mapped());
  entry.stage = Stage::kUnsent;
  Park(entry);
}

void Router::OnLost(uint64_t incarnation) {
  const auto was_sent_there = [incarnation](const Entry& entry) {
    return entry.stage >= Stage::kSent && entry.sent_to == incarnation;
  };
  for (const uint64_t number : NumbersOf(entries_, was_sent_there)) {
    if (Entry* entry = Find(number)) entry->has_stray_copy = true;
    Reply retry{RetryReply(number)};
    OnReply(retry);
  }
}

void Router::Abort(const std::shared_ptr<Session>& session, const absl::Status& reason) {
  if (session->dropped) return;
  deliveries_.Add(session).answer = {
      .last = true, .aborted = true, .reply = {ErrorReply(0, reason)}};
  Close(session);
}

void Router::WithdrawWaits(const Entry& submission) {
  for (const Entry::Job& job : submission.jobs) {
    if (job.stage != Entry::Job::Stage::kAwaited) continue;
    outgoing_[submission.sent_to].push_back(
        {submission.number, PartitionOf(job.id), true, WaitFor(submission, job)});
    dispatcher_.Soon();
  }
}

size_t Router::DropOrphan(Entry& orphan) {
  // Its reply will bring it back here, or end it.
  if (orphan.stage == Stage::kSent) return 1;
  const size_t requests = 1 + orphan.awaited;
  if (orphan.stage == Stage::kStanding && !orphan.is_submission()) {
    outgoing_[orphan.sent_to].push_back({orphan.number, orphan.partition, true, orphan.body});
  }
  WithdrawWaits(orphan);
  Erase(orphan);
  return requests;
}

}  // namespace gyre
