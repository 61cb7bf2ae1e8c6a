// `gyre verify`. It runs once, on the main thread, and returns what exit_status.h describes.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace gyre {

struct VerifyFlags {
  std::string store;
  bool accept_loss = false;
};

absl::Status VerifyCommand(const VerifyFlags& flags);

}  // namespace gyre
