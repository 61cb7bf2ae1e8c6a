#include "services/runtime/serial_thread.h"

#include <pthread.h>

namespace gyre {

SerialThread::SerialThread(Loop& loop, const char* name, Executor executor)
    : loop_(loop), name_(name), executor_(std::move(executor)) {
  if (executor_ != nullptr) return;
  thread_ = std::thread([this] { Serve(); });
  pthread_setname_np(thread_.native_handle(), name);
}

SerialThread::~SerialThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  for (size_t i = 0; i < *unfinished_; ++i) loop_.EndRequest();
}

void SerialThread::Enqueue(Callback work) {
  if (executor_ != nullptr) return executor_(name_, std::move(work));
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
  }
  changed_.notify_one();
}

void SerialThread::Post(Callback done) {
  loop_.inbox()->Post(
      [this, unfinished = std::weak_ptr(unfinished_), done = std::move(done)]() mutable {
        if (unfinished.expired()) return;
        --*unfinished_;
        loop_.EndRequest();
        mailbox_.has_value() ? mailbox_->Post(std::move(done)) : done();
      });
}

void SerialThread::Serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    Callback work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

}  // namespace gyre
