// A thread of a loop's own, for blocking work that must not queue behind the pool's.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "services/runtime/service.h"

namespace gyre {

// Runs work in the order given. It is used on the loop's thread, and its user bounds the queue.
// Destroying it waits for the work that is running, and drops the rest and every result.
class SerialThread {
 public:
  // Stands in for the thread, in a simulation. It must keep the order of each name's work.
  using Executor = std::function<void(const char* name, Callback work)>;

  // `name` shows in top and gdb, and has at most 15 characters.
  SerialThread(Loop& loop, const char* name, Executor executor = nullptr);
  // The same, but each result reaches `service` as a message.
  SerialThread(Service& service, const char* name, Executor executor)
      : SerialThread(service.loop(), name, std::move(executor)) {
    mailbox_ = service.mailbox();
  }
  ~SerialThread();

  // Runs `work` on the thread, then `done` with its result on the loop, which stays alive for it.
  template <typename Work, typename Done>
  void Run(Work work, Done done) {
    ++*unfinished_;
    loop_.BeginRequest();
    Enqueue([this, work = std::move(work), done = std::move(done)]() mutable {
      Post([result = work(), done = std::move(done)]() mutable { done(std::move(result)); });
    });
  }

 private:
  void Enqueue(Callback work);
  void Serve();
  // From the thread.
  void Post(Callback done);

  Loop& loop_;
  std::optional<Mailbox> mailbox_;
  const char* const name_;
  const Executor executor_;
  // Results that the loop has not seen yet. It expires with this object.
  const std::shared_ptr<size_t> unfinished_ = std::make_shared<size_t>(0);
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Callback> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gyre
