// The binary and the plugins that kernels are started from, as they were at one moment. Whatever
// happens at their paths later, a dead kernel is replaced by one with the same code.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "kernel/fd.h"
#include "kernel/io/process.h"

namespace gyre {

// It never changes, and any thread may use it.
class KernelFiles {
 public:
  // It reads every plugin, so no loop may call it.
  static absl::StatusOr<std::shared_ptr<const KernelFiles>> Open(
      const std::string& program, const internal::KernelConfig& config);

  // How to run `PROGRAM kernel` with the plugins. This object must outlive the spawn.
  ProcessOptions Command() const;

  bool NewerThan(const KernelFiles& other) const { return opened_ns_ > other.opened_ns_; }

 private:
  bool BinaryIsInPlace() const;

  int64_t opened_ns_ = 0;
  std::string path_;
  // Not a copy: Linux lets nobody write to a binary that is running.
  Fd binary_;
  std::vector<Fd> plugins_;
};

}  // namespace gyre
