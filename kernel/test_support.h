// What the kernel's own tests share. Not public; kernel/testing.h is.
#pragma once

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <string>
#include <utility>
#include <vector>

#include "kernel/fd.h"
#include "kernel/handle.h"
#include "kernel/testing.h"

namespace gyre {

using Log = std::vector<std::string>;

class LoopFixture : public ::testing::Test {
 protected:
  // A callback that logs `word`.
  Callback Note(std::string word) {
    return [this, word = std::move(word)] { log_.push_back(word); };
  }

  Log log_;
  SimulatedLoop sim_{{.threads = 1}};
  Loop& loop_ = sim_.loop();
};

class Chore final : public Runnable {
 public:
  explicit Chore(Callback callback) : callback_(std::move(callback)) {}
  void Run() override { callback_(); }

 private:
  Callback callback_;
};

// A real descriptor that every poll finds readable.
class ReadyDescriptor final : public Handle, private internal::WatchTable::Watcher {
 public:
  ReadyDescriptor(Loop& loop, Callback callback) : Handle(loop), callback_(std::move(callback)) {
    EXPECT_EQ(loop.watches().Watch(fd_.get(), EPOLLIN, *this), absl::OkStatus());
    SetActive(true);
  }
  ~ReadyDescriptor() override { OnClose(); }

 private:
  void OnReady(uint32_t /*events*/) override { Invoke(callback_); }
  void OnClose() override { loop().watches().Unwatch(fd_.get(), *this); }

  Fd fd_{eventfd(1, EFD_CLOEXEC)};
  Callback callback_;
};

}  // namespace gyre
