#include "services/runtime/service.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string>

#include "services/common/log.h"

namespace gyre {
namespace {

constexpr int kPartsPerMessage = 64;

}  // namespace

int64_t ServiceHost::SwitchTo(int64_t running) const {
  const int64_t before = table.running.Get();
  if (before == running) return before;
  const int64_t now_ns = loop.NowNs();
  if (before != 0) table.services[before - 1].busy_ns.Add(now_ns - table.running_since_ns.Get());
  table.running.Set(running);
  table.running_since_ns.Set(now_ns);
  return before;
}

bool ServiceHost::AnyHasMail() const {
  return std::ranges::any_of(table.services,
                             [](const ServiceStats& each) { return each.mailbox.Get() > 0; });
}

void Mailbox::Post(Callback message) const {
  if (service_.Send<&Service::Receive>(std::move(message)).ok()) waiting_->Add(1);
}

Service::Service(Birth& birth, ServiceId id)
    : Actor({.mailbox_limit = std::numeric_limits<uint32_t>::max()}),
      host_(birth.host),
      id_(id),
      mailbox_(Self(this), host_.table[id].mailbox) {
  birth.born = this;
}

void Service::Receive(Callback message) {
  const Busy busy(host_, id_);
  host_.table[id_].mailbox.Add(-1);
  // Its batch is freed in this service's time too.
  std::exchange(message, nullptr)();
}

void Service::Soon(Runnable& part) {
  if (part.queued()) return;
  parts_.PushBack(part);
  if (!std::exchange(parts_posted_, true)) mailbox_.Post([this] { RunParts(); });
}

void Service::RunParts() {
  // A part that asks for another turn waits behind the messages that have come meanwhile.
  due_.Append(parts_);
  for (int count = 0; count < kPartsPerMessage && !due_.empty(); ++count) {
    due_.PopFront().Run();
    loop().Checkpoint();
  }
  due_.Append(parts_);
  parts_.Append(due_);
  parts_posted_ = !parts_.empty();
  if (parts_posted_) mailbox_.Post([this] { RunParts(); });
}

void EndProcess(const absl::Status& failure) {
  LogError("a service has failed", {{"error", std::string(failure.message())}});
  FlushLog();
  std::abort();
}

}  // namespace gyre
