// Watch and Work, which last until their client goes or their kernel does.
//
// Once one has ended it leaves the list of active calls: its status may be stuck behind a client
// that does not read, which must not hold up a kernel's exit.

#include <memory>
#include <optional>
#include <utility>

#include "services/gateway/rpc/call.h"
#include "services/gateway/workers/worker.h"
#include "services/protocol/work_stream.h"

namespace gyre::rpc {
namespace {

constexpr size_t kMaxWatchBehindBytes = size_t{16} << 20;

// A worker with less unread than this gets jobs however full the budget is.
constexpr size_t kSmallBacklogBytes = size_t{512} << 10;

class WatchCall final : public Call {
 public:
  explicit WatchCall(GatewayService& gateway) : Call(gateway), stream_(context()) {}

  void Drain() override { End(absl::UnavailableError("the kernel is stopping; watch again")); }

  void End(const absl::Status& status) override {
    if (ending_.has_value()) return;
    ending_ = status;
    Close();
    Unlink();
    Write();
  }

 private:
  void Request(void* tag) override {
    gateway().actors.RequestServerStream(context(), &in_, &stream_, gateway().queue.get(),
                                         gateway().queue.get(), tag);
  }

  void Begin() override {
    if (absl::Status status = CheckNamesActor(in_.kind(), in_.key()); !status.ok()) {
      return End(status);
    }
    internal::Request request;
    DropUnknownFields(in_);
    *request.mutable_watch() = std::move(in_);
    Send(0, std::move(request));
  }

  void OnAnswer(Answer& answer) override {
    const internal::Reply& reply = answer.head();
    const auto encode = [&reply] { return reply.actor().SerializeAsString(); };
    if (reply.has_actor()) {
      Add(answer.shared != nullptr ? Render(gateway().budget, *answer.shared, "watch", encode)
                                   : gateway().budget.Hold(encode()));
    }
    if (answer.last) End(StatusOf(reply.report()));
  }

  void Add(OutputBudget::Bytes response) {
    if (output().bytes() > kMaxWatchBehindBytes + gateway().limits.max_payload_bytes) {
      DropUnwritten();
      return End(absl::ResourceExhaustedError(
          "the watcher is too slow: it fell 16 MiB behind its actor's events"));
    }
    output().Push(std::move(response));
    Write();
  }

  void Write() {
    if (busy_) return;
    if (output().empty()) {
      busy_ = ending_.has_value();
      if (busy_) stream_.Finish(ToGrpc(*ending_), Tag([](bool) {}));
      return;
    }
    busy_ = true;
    stream_.Write(BeginWrite(), Tag([this](bool ok) {
                    EndWrite();
                    busy_ = !ok;
                    Write();
                  }));
  }

  v1::WatchRequest in_;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> stream_;
  std::optional<absl::Status> ending_;
  // With a write, or for good: the stream has finished or is broken.
  bool busy_ = false;
};

// Carries messages to and from a Worker, which does the rest.
class WorkCall final : public Call, private Runnable {
 public:
  explicit WorkCall(GatewayService& gateway) : Call(gateway, gateway.broker), stream_(context()) {}

  void Drain() override { worker_->Drain(ResumeElsewhere("the kernel is stopping")); }
  void End(const absl::Status& status) override {
    if (!worker_.has_value()) Begin();
    worker_->End(status);
  }

 private:
  void Request(void* tag) override {
    gateway().workers.RequestWork(context(), &stream_, gateway().queue.get(), gateway().queue.get(),
                                  tag);
  }

  void Begin() override {
    MakeMovable();
    worker_.emplace(
        gateway().broker, [this] { Wake(); }, caller());
    Wake();
  }

  void OnOver() override {
    if (worker_.has_value()) End(absl::CancelledError("its stream broke"));
  }

  void OnAnswer(Answer&) override {}

  absl::Status TooSlow() const override { return ResumeElsewhere(OutputBudget::kTooSlow); }
  void CutOff(bool at_once) override {
    Call::CutOff(at_once);
    output().SetBacklog(0);
  }

  // All news of one batch leaves in one response.
  void Wake() { gateway().broker.Soon(*this); }

  void Run() override {
    if (worker_->ending().has_value()) Call::Unlink();
    if (!reading_ && worker_->wants_input()) Read();
    if (!busy_) Write();
    const size_t unread = writing_bytes_ + worker_->unread_bytes();
    output().SetBacklog(unread);
    worker_->SetPaused(unread > kSmallBacklogBytes && gateway().budget.backlogs_full());
  }

  void Read() {
    reading_ = true;
    stream_.Read(&input_, Tag([this](bool ok) {
      if (!ok) return worker_->Drain(absl::OkStatus());
      reading_ = false;
      Wake();
      absl::StatusOr<v1::WorkRequest> batch = ReadWorkRequest(View(Flatten(input_)));
      if (!batch.ok()) return End(batch.status());
      worker_->Take(*std::move(batch));
    }));
  }

  void Write() {
    if (std::optional<std::string> response = worker_->NextResponse()) {
      busy_ = true;
      writing_bytes_ = response->size();
      output().OnBacklogWrite(writing_bytes_);
      stream_.Write(ToBuffer(*std::move(response)), Tag([this](bool ok) {
                      busy_ = !ok;
                      writing_bytes_ = 0;
                      Wake();
                    }));
    } else if (worker_->ending().has_value()) {
      busy_ = true;
      stream_.Finish(ToGrpc(*worker_->ending()), Tag([](bool) {}));
    }
  }

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_;
  grpc::ByteBuffer input_;
  std::optional<Worker> worker_;  // From Begin on.
  bool reading_ = false;
  size_t writing_bytes_ = 0;
  // With a write, or for good: the stream has finished or is broken.
  bool busy_ = false;
};

}  // namespace

void ListenForSubscriptions(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerStream; ++i) {
    Call::Listen<WatchCall>(gateway);
    Call::Listen<WorkCall>(gateway);
  }
}

}  // namespace gyre::rpc
