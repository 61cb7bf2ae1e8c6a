// The server's long-lived parts are services: actors of the kernel whose messages are batches, and
// whose time and mailboxes are measured. All of this is used on the loop's thread.
//
// A mailbox is bounded by its senders. Whatever they send counts against a limit of theirs until it
// has been answered, so no message is ever refused, and none has to be sent twice.
#pragma once

#include <cstdint>
#include <utility>

#include "kernel/actor.h"
#include "kernel/internal/list.h"
#include "services/runtime/service_stats.h"

namespace gyre {

class Service;

// What the services of one process share. It must outlive them.
struct ServiceHost {
  Loop& loop;
  ServiceTable& table;

  // Counts the time from now on toward `running`, as ServiceTable has it. Returns the one before.
  int64_t SwitchTo(int64_t running) const;
  int64_t SwitchTo(ServiceId id) const { return SwitchTo(static_cast<int64_t>(id) + 1); }
  bool AnyHasMail() const;
};

// Counts its lifetime as a service's busy time, for work that does not come through the mailbox.
class Busy {
 public:
  Busy(const ServiceHost& host, ServiceId id) : host_(host), outer_(host.SwitchTo(id)) {}
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { host_.SwitchTo(outer_); }

 private:
  const ServiceHost host_;
  const int64_t outer_;
};

// A service's address. It may outlive the service, and then drops what it is given.
class Mailbox {
 public:
  Mailbox() = default;

  // Has the service run `message` in its turn, after those that were posted before.
  void Post(Callback message) const;
  friend bool operator==(const Mailbox&, const Mailbox&) = default;

 private:
  friend class Service;

  Mailbox(ActorRef<Service> service, Stat& waiting)
      : service_(std::move(service)), waiting_(&waiting) {}

  ActorRef<Service> service_;
  Stat* waiting_ = nullptr;
};

class Service : public Actor {
 public:
  // Spawned passes one as the first argument of a service's constructor.
  struct Birth {
    ServiceHost host;
    Service* born = nullptr;
  };

  const ServiceHost& host() const { return host_; }
  ServiceId id() const { return id_; }
  const Mailbox& mailbox() const { return mailbox_; }

  // Sends it a call of one of its methods, with the arguments moved into the mailbox.
  template <typename Derived, typename... Parameters, typename... Args>
  void Send(void (Derived::*method)(Parameters...), Args... args) {
    mailbox_.Post([this, method, ... args = std::move(args)]() mutable {
      (static_cast<Derived*>(this)->*method)(std::move(args)...);
    });
  }

  // Runs a part of this service behind the messages that wait now, unless it is queued already.
  // This is how what several messages have gathered leaves as one batch.
  void Soon(Runnable& part);
  // Whether more messages or parts wait for their turn.
  bool has_more() const {
    return !due_.empty() || !parts_.empty() || host_.table[id_].mailbox.Get() > 0;
  }

 protected:
  Service(Birth& birth, ServiceId id);

 private:
  friend class Mailbox;

  void Receive(Callback message);
  void RunParts();

  const ServiceHost host_;
  const ServiceId id_;
  const Mailbox mailbox_;
  internal::List<Runnable> parts_;
  internal::List<Runnable> due_;  // In this message.
  bool parts_posted_ = false;
};

// A part of a service that is only a callback. That may destroy it, as the last thing that it does.
class Part final : public Runnable {
 public:
  Part(Service& service, Callback run) : service_(service), run_(std::move(run)) {}

  void Soon() { service_.Soon(*this); }
  // For long work. It runs once in an iteration of the loop, and not in each round of the
  // mailboxes, of which a request needs many.
  void Later() {
    if (!queued()) service_.host().loop.SetImmediate(*this);
  }

 private:
  void Run() override {
    const Busy busy(service_.host(), service_.id());
    run_();
  }

  Service& service_;
  Callback run_;
};

// A service's memory is ahead of the disk, so one that throws is not restarted alone.
[[noreturn]] void EndProcess(const absl::Status& failure);

// Owns a service. Destroy it only outside that service's turn.
template <typename T>
class Spawned {
 public:
  template <typename... Args>
  explicit Spawned(const ServiceHost& host, Args&&... args) : system_(host.loop, EndProcess) {
    Service::Birth birth{host};
    system_.Spawn<T>(birth, std::forward<Args>(args)...);
    service_ = static_cast<T*>(birth.born);
  }

  T& operator*() const { return *service_; }
  T* operator->() const { return service_; }

 private:
  ActorSystem system_;
  T* service_ = nullptr;
};

}  // namespace gyre
