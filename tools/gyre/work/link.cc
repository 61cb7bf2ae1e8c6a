#include "tools/gyre/work/link.h"

#include <grpcpp/channel.h>

#include <deque>

#include "gyre/v1/workers.grpc.pb.h"
#include "services/common/log.h"
#include "services/common/signals_blocked.h"
#include "tools/gyre/client/compact.h"

namespace gyre {
namespace {

// An outcome that is larger goes alone.
constexpr size_t kBatchBytes = size_t{1} << 20;

}  // namespace

struct Link::Stream {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WorkRequest, v1::WorkResponse>> call;

  // The link's mutex guards the rest.
  std::deque<LeaseId> unsent;
  uint32_t slots_sent = 0;
  // Known once the server has welcomed the worker.
  std::optional<absl::Duration> heartbeat;
  bool server_reads_tables = false;
  bool ended = false;
};

Link::Link(std::shared_ptr<Inbox> inbox, const std::string& server, v1::Hello hello, uint32_t slots,
           Callbacks callbacks)
    : inbox_(std::move(inbox)),
      hello_(std::move(hello)),
      callbacks_(std::move(callbacks)),
      connection_(server),
      slots_(slots) {
  const SignalsBlocked blocked;
  reader_ = std::thread([this] { KeepConnected(); });
}

Link::~Link() {
  {
    const std::lock_guard lock(mutex_);
    dropped_ = true;
    if (stream_ != nullptr) stream_->context.TryCancel();
  }
  reader_.join();
}

void Link::Report(v1::Outcome outcome) {
  const std::lock_guard lock(mutex_);
  const LeaseId id = IdOf(outcome.lease());
  held_[id] = std::move(outcome);
  if (stream_ != nullptr) stream_->unsent.push_back(id);
  changed_.notify_one();
}

void Link::Close() {
  const std::lock_guard lock(mutex_);
  slots_ = 0;
  changed_.notify_one();
}

size_t Link::held() const {
  const std::lock_guard lock(mutex_);
  return held_.size();
}

void Link::KeepConnected() {
  const auto attempt = [this](const auto& channel) { return RunStream(channel); };
  absl::Status status = connection_.Retry(attempt);
  // A server that was there once is waited for, however long it takes.
  while (absl::IsUnavailable(status) && ever_welcomed_) {
    if (const std::lock_guard lock(mutex_); dropped_) return;
    status = connection_.Retry(attempt);
  }
  inbox_->Post([this, status] { callbacks_.on_end(status); });
}

absl::Status Link::RunStream(const std::shared_ptr<grpc::Channel>& channel) {
  Stream stream;
  {
    const std::lock_guard lock(mutex_);
    if (dropped_ || finished()) return absl::OkStatus();
    stream_ = &stream;
  }
  stream.call = v1::Workers::Stub(channel).Work(&stream.context);
  std::thread writer([this, &stream] { WriteUntilEnded(stream); });
  absl::Status malformed;
  for (v1::WorkResponse response; stream.call->Read(&response);) {
    malformed.Update(Expand(response));
    malformed.ok() ? Take(response, stream) : stream.context.TryCancel();
  }

  std::unique_lock lock(mutex_);
  stream.ended = true;
  stream_ = nullptr;
  const bool wanted = !dropped_ && !finished();
  changed_.notify_one();
  lock.unlock();
  writer.join();
  absl::Status status = FromGrpc(stream.call->Finish());
  if (!wanted) return absl::OkStatus();
  if (!malformed.ok()) return malformed;
  // Only an answer to the greeting can be a refusal of the worker.
  if (!stream.heartbeat && !status.ok() && !absl::IsInternal(status)) return status;
  if (ever_welcomed_ && !std::exchange(said_lost_, true)) {
    LogWarning("the stream ended; reconnecting", {{"reason", std::string(status.message())}});
  }
  return absl::UnavailableError(status.message());
}

void Link::Take(v1::WorkResponse& response, Stream& stream) {
  const std::lock_guard lock(mutex_);
  if (response.has_welcome()) {
    const auto& heartbeat = response.welcome().heartbeat();
    stream.heartbeat = absl::Seconds(heartbeat.seconds()) + absl::Nanoseconds(heartbeat.nanos());
    stream.server_reads_tables = response.welcome().compact();
    max_bytes_ = response.welcome().max_payload_bytes();
    connection_.NoteProgress();
    ever_welcomed_ = true;
    said_lost_ = false;
    LogInfo("connected", {{"kind", hello_.kinds(0)}, {"slots", slots_}});
  }
  for (const v1::Receipt& receipt : response.receipts()) held_.erase(IdOf(receipt.lease()));
  for (v1::Assignment& assignment : *response.mutable_assignments()) {
    if (!held_.try_emplace(IdOf(assignment.lease())).second) continue;
    inbox_->Post([this, assignment = std::move(assignment), max_bytes = max_bytes_]() mutable {
      callbacks_.on_assignment(std::move(assignment), max_bytes);
    });
  }
  for (const v1::Revocation& revocation : response.revocations()) {
    inbox_->Post([this, revocation] { callbacks_.on_revocation(revocation); });
  }
  changed_.notify_one();
}

void Link::WriteUntilEnded(Stream& stream) {
  std::unique_lock lock(mutex_);
  v1::WorkRequest request = Greeting(stream);
  while (true) {
    lock.unlock();
    if (!stream.call->Write(request)) return;
    lock.lock();
    changed_.wait(lock, [&] { return stream.ended || stream.heartbeat; });
    if (stream.ended) return;
    changed_.wait_for(lock, absl::ToChronoNanoseconds(*stream.heartbeat), [&] {
      return stream.ended || !stream.unsent.empty() || stream.slots_sent != slots_ || finished();
    });
    if (stream.ended) return;
    if (finished() && stream.slots_sent == 0) break;
    request = NextBatch(stream);
  }
  lock.unlock();
  stream.call->WritesDone();
}

v1::WorkRequest Link::Greeting(Stream& stream) const {
  v1::WorkRequest request;
  *request.mutable_hello() = hello_;
  request.mutable_hello()->set_compact(true);
  request.set_slots(stream.slots_sent = slots_);
  stream.unsent.clear();
  for (const auto& [id, outcome] : held_) {
    v1::Lease& lease = *request.mutable_hello()->add_held();
    lease.set_job(id.first);
    lease.set_number(id.second);
    if (outcome) stream.unsent.push_back(id);
  }
  return request;
}

v1::WorkRequest Link::NextBatch(Stream& stream) const {
  v1::WorkRequest request;
  if (stream.slots_sent != slots_) request.set_slots(stream.slots_sent = slots_);
  for (size_t bytes = 0; !stream.unsent.empty(); stream.unsent.pop_front()) {
    const auto held = held_.find(stream.unsent.front());
    if (held == held_.end() || !held->second) continue;
    bytes += held->second->ByteSizeLong();
    if (bytes > kBatchBytes && request.outcomes_size() > 0) break;
    *request.add_outcomes() = *held->second;
  }
  if (stream.server_reads_tables) Compact(request);
  return request;
}

}  // namespace gyre
