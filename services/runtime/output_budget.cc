#include "services/runtime/output_budget.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "services/common/log.h"

namespace gyre {
namespace {

constexpr absl::Duration kReviewEvery = absl::Milliseconds(100);
constexpr absl::Duration kKeepPopular = absl::Seconds(1);
// The bookkeeping of a block, or of a message, so that tiny ones count too.
constexpr size_t kOverheadBytes = 128;
// To cut off a reader that accounts for less would gain nothing.
constexpr size_t kSmallShareBytes = 4096;
// A reader may finish a message that it accounts for less of, so that it can be told the reason.
constexpr size_t kFinishBytes = size_t{64} << 10;

size_t OwnBytes(const OutputBudget::Queue::Message& message) {
  return kOverheadBytes + message.head.size();
}

size_t ShareOf(const OutputBudget::Queue::Message& message) {
  return OwnBytes(message) + message.body->size() / static_cast<size_t>(message.body.use_count());
}

}  // namespace

OutputBudget::OutputBudget(Loop& loop, size_t limit_bytes)
    : loop_(loop), limit_bytes_(limit_bytes), soon_(loop), ticker_(loop), popular_timer_(loop) {}

OutputBudget::~OutputBudget() { popular_.reset(); }

void OutputBudget::AllowFor(size_t max_payload_bytes) {
  limit_bytes_ = std::max(limit_bytes_, 8 * max_payload_bytes);
}

OutputBudget::Bytes OutputBudget::Hold(std::string text) {
  return std::make_shared<const Block>(*this, std::move(text), "");
}

OutputBudget::Bytes OutputBudget::Share(std::string key, absl::FunctionRef<std::string()> make) {
  if (const auto found = shared_.find(key); found != shared_.end()) {
    popular_ = found->second.lock();
    if (!popular_timer_.active()) popular_timer_.Start(kKeepPopular, [this] { popular_.reset(); });
    return popular_;
  }
  Bytes bytes = std::make_shared<const Block>(*this, make(), key);
  shared_.emplace(std::move(key), bytes);
  return bytes;
}

void OutputBudget::OnChange() {
  if (used_bytes() < limit_bytes_ && waiting_.empty()) return;
  const bool can_grant = !waiting_.empty() && used_bytes() + reserved_bytes_ < limit_bytes_;
  if (can_grant || held_bytes_ > 2 * limit_bytes_) soon_.Start([this] { Review(); });
  if (ticker_.active()) return;
  ticker_.StartInterval(kReviewEvery, [this] {
    if (used_bytes() >= limit_bytes_) CutOffSlowReaders();
    // A newcomer need not wait until slow readers are late, nor for a kernel that is blocked.
    if (!waiting_.empty() && used_bytes() + reserved_bytes_ < limit_bytes_ / 2 * 3) Grant(true);
    if (used_bytes() < limit_bytes_ && waiting_.empty()) ticker_.Stop();
  });
}

void OutputBudget::Review() {
  if (held_bytes_ > 2 * limit_bytes_) CutOffSlowReaders();
  // A reply is copied a few times on its way here, so few are on their way at once.
  while (!waiting_.empty() && used_bytes() + reserved_bytes_ < limit_bytes_ &&
         reserved_bytes_ < limit_bytes_ / 8) {
    // From both ends in turn, so that nobody starves and a crowd does not hold up those after it.
    Grant(std::exchange(newest_next_, !newest_next_));
  }
}

void OutputBudget::Grant(bool newest) {
  Reservation& reservation = *(newest ? waiting_.back() : waiting_.front());
  waiting_.erase(reservation.place_);
  reserved_bytes_ += reservation.bytes_;
  std::exchange(reservation.granted_, nullptr)();
}

void OutputBudget::CutOffSlowReaders() {
  struct Reader {
    Queue* queue;
    size_t share;
    int64_t since_ns;
    bool late;
  };
  std::vector<Reader> readers;
  internal::List<Queue> queues;
  for (queues.Append(queues_); !queues.empty();) {
    Queue& queue = queues.PopFront();
    queues_.PushBack(queue);
    size_t share = queue.backlog_bytes_;
    for (const Queue::Message& message : queue.messages_) share += ShareOf(message);
    const int64_t since_ns = queue.empty() ? queue.backlog_since_ns_ : queue.messages_[0].since_ns;
    const size_t first = queue.empty() ? queue.backlog_write_bytes_ : queue.messages_[0].size();
    const bool late = share >= kSmallShareBytes && absl::Nanoseconds(loop_.NowNs() - since_ns) >
                                                       kPatience + absl::Seconds(first >> 20);
    readers.push_back({&queue, share, since_ns, late});
  }
  // The late ones by size, then the others by age, and those that hold next to nothing last.
  std::ranges::sort(readers, {}, [](const Reader& reader) {
    return std::tuple(!reader.late, reader.share < kSmallShareBytes,
                      reader.late ? -static_cast<int64_t>(reader.share) : reader.since_ns);
  });

  const bool overflowing = held_bytes_ > 2 * limit_bytes_;
  size_t count = 0;
  for (const Reader& reader : readers) {
    // Well below each limit, so that this walk is rare.
    const bool must_go =
        reader.late ? used_bytes() >= limit_bytes_ / 2
                    : overflowing && held_bytes_ > limit_bytes_ / 2 * 3 && !reader.queue->empty();
    if (!must_go) continue;
    Queue& queue = *reader.queue;
    const bool again = std::exchange(queue.was_cut_off_, true);
    count += again ? 0 : 1;
    queue.cut_off_(again || queue.empty() || ShareOf(queue.messages_[0]) > kFinishBytes);
  }
  if (count > 0) LogWarning("clients that read too slowly were cut off", {{"clients", count}});
}

OutputBudget::Block::Block(OutputBudget& budget, std::string text, std::string key)
    : budget_(budget),
      text_(std::make_shared<const std::string>(std::move(text))),
      key_(std::move(key)) {
  budget_.held_bytes_ += kOverheadBytes + text_->capacity();
}

OutputBudget::Block::~Block() {
  if (!key_.empty()) budget_.shared_.erase(key_);
  budget_.held_bytes_ -= kOverheadBytes + text_->capacity();
  budget_.OnChange();
}

OutputBudget::Queue::~Queue() {
  KeepFirst(0);
  SetBacklog(0);
}

void OutputBudget::Queue::Push(Bytes body, std::string head) {
  messages_.push_back({std::move(head), std::move(body), budget_.loop_.NowNs()});
  bytes_ += kOverheadBytes + messages_.back().size();
  budget_.held_bytes_ += OwnBytes(messages_.back());
  Relink();
}

void OutputBudget::Queue::PopFront() {
  Uncount(messages_.front());
  messages_.pop_front();
  Relink();
}

void OutputBudget::Queue::KeepFirst(size_t count) {
  for (; messages_.size() > count; messages_.pop_back()) Uncount(messages_.back());
  Relink();
}

void OutputBudget::Queue::OnBacklogWrite(size_t bytes) {
  backlog_write_bytes_ = bytes;
  backlog_since_ns_ = budget_.loop_.NowNs();
}

void OutputBudget::Queue::SetBacklog(size_t bytes) {
  budget_.backlog_bytes_ += bytes - std::exchange(backlog_bytes_, bytes);
  Relink();
}

void OutputBudget::Queue::Uncount(const Message& message) {
  bytes_ -= kOverheadBytes + message.size();
  budget_.held_bytes_ -= OwnBytes(message);
}

void OutputBudget::Queue::Relink() {
  if (empty() && backlog_bytes_ == 0) {
    Unlink();
  } else if (!linked()) {
    budget_.queues_.PushBack(*this);
  }
  budget_.OnChange();
}

OutputBudget::Reservation::Reservation(OutputBudget& budget, size_t bytes, Callback granted)
    : budget_(budget),
      bytes_(bytes),
      granted_(std::move(granted)),
      place_(budget.waiting_.insert(budget.waiting_.end(), this)) {
  budget_.OnChange();
}

OutputBudget::Reservation::~Reservation() {
  if (granted_ != nullptr) {
    budget_.waiting_.erase(place_);
  } else {
    budget_.reserved_bytes_ -= bytes_;
  }
  budget_.OnChange();
}

}  // namespace gyre
