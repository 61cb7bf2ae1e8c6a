// What `gyre bench` sets up and takes away again. Use these from the main thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "kernel/fd.h"

namespace gyre {

// A new folder, which is removed with all that it holds when this is destroyed.
class ThrowawayFolder {
 public:
  ThrowawayFolder() = default;
  ThrowawayFolder(const ThrowawayFolder&) = delete;
  ThrowawayFolder& operator=(const ThrowawayFolder&) = delete;
  ~ThrowawayFolder();

  absl::Status Create(const std::string& parent);
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// `gyre serve` from this same binary, on free ports. It is stopped when this is destroyed, and dies
// with this process.
class ThrowawayServer {
 public:
  ThrowawayServer() = default;
  ThrowawayServer(const ThrowawayServer&) = delete;
  ThrowawayServer& operator=(const ThrowawayServer&) = delete;
  ~ThrowawayServer();

  // Returns once it accepts jobs. Its store and its log go in `folder`. Call it before any other
  // thread is started.
  absl::Status Start(const std::string& folder, std::optional<uint32_t> kernels);
  const std::string& address() const { return address_; }

 private:
  absl::Status AwaitAddress(const std::string& log);

  pid_t pid_ = -1;
  // Kept open, or the rest of its greeting would raise SIGPIPE.
  Fd output_;
  std::string address_;
};

}  // namespace gyre
