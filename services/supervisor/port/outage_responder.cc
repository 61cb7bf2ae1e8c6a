#include "services/supervisor/port/outage_responder.h"

#include <fcntl.h>

#include <future>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gyre {
namespace {

constexpr absl::Duration kUpdateEvery = absl::Milliseconds(100);

}  // namespace

OutageResponder::OutageResponder(Loop& loop, const Fleet& fleet, OnAdminCall on_admin_call)
    : loop_(loop), fleet_(fleet), on_admin_call_(std::move(on_admin_call)), timer_(loop) {}

bool OutageResponder::Take(const Fd& socket) {
  Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid() || (server_ == nullptr && !Start())) return false;
  UpdateCause();
  server_->Serve(std::move(copy));
  return true;
}

void OutageResponder::SetSecrets(const internal::Secrets& secrets) {
  if (server_ != nullptr) server_->SetSecrets(secrets);
}

bool OutageResponder::Start() {
  const auto relay = [this, inbox = loop_.inbox()](internal::AdminCall call) {
    std::promise<internal::AdminAnswer> promise;
    std::future<internal::AdminAnswer> answered = promise.get_future();
    Reply reply = [promise = std::move(promise)](const internal::AdminAnswer& answer) mutable {
      promise.set_value(answer);
    };
    inbox->Post([this, call = std::move(call), reply = std::move(reply)]() mutable {
      Answer(call, std::move(reply));
    });
    return answered;
  };
  absl::StatusOr<std::unique_ptr<OutageServer>> server =
      OutageServer::Start(fleet_.secrets(), relay);
  if (!server.ok()) return false;
  server_ = *std::move(server);
  // For as long as the supervisor runs, since a watch of the health service may stay that long.
  timer_.StartInterval(kUpdateEvery, [this] { UpdateCause(); });
  return true;
}

void OutageResponder::UpdateCause() { server_->SetCause(fleet_.health().WhyNotReady().ToString()); }

void OutageResponder::Answer(const internal::AdminCall& call, Reply reply) {
  // A reload may cure kernels that keep dying, but no kernel starts without the database.
  if (!fleet_.node().store_is_away() || !(call.has_reload() || call.has_scale())) {
    return on_admin_call_(call, std::move(reply));
  }
  internal::AdminAnswer refusal;
  refusal.set_code(static_cast<int>(absl::StatusCode::kFailedPrecondition));
  refusal.set_message(fleet_.health().WhyNotReady().ToString());
  reply(refusal);
}

}  // namespace gyre
