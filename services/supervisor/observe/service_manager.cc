#include "services/supervisor/observe/service_manager.h"

#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr absl::Duration kUpdateEvery = absl::Seconds(1);

void Notify(const std::string& assignment) {
  sd_notify(/*unset_environment=*/0, assignment.c_str());
}

}  // namespace

void ExtendStartTimeout(absl::Duration time) {
  Notify(absl::StrCat("EXTEND_TIMEOUT_USEC=", absl::ToInt64Microseconds(time)));
}

ServiceManager::ServiceManager(Loop& loop, const NodeHealth& health, const Reloader& reloader)
    : health_(health), reloader_(reloader), timer_(loop) {
  if (std::getenv("NOTIFY_SOCKET") != nullptr) {
    timer_.StartInterval(kUpdateEvery, [this] { Update(); });
  }
}

void ServiceManager::SayReady() {
  started_ = true;
  Update();
  Notify("READY=1");
}

void ServiceManager::SayStopping() { Notify("STOPPING=1"); }

void ServiceManager::Update() {
  // A large store may take long to open. A database that is away gets only the unit's timeout.
  if (!started_ && !health_.InOutage()) ExtendStartTimeout(30 * kUpdateEvery);
  const std::string cause = health_.WhyNotReady().ToString();
  std::string status = cause.empty() ? "Serving" : "Not ready: " + cause;
  if (!reloader_.failure().empty()) status += ". The last reload failed: " + reloader_.failure();
  if (status == status_) return;
  status_ = std::move(status);
  // A line break would begin another assignment.
  Notify("STATUS=" + Printable(status_));
}

}  // namespace gyre
