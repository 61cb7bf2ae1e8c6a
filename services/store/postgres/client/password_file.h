// libpq ignores a password file that anyone but its owner may read, and Kubernetes can mount a
// Secret for a pod that is not root in no other way. So libpq is given a private copy.
#pragma once

#include <string>

#include "kernel/fd.h"

namespace gyre::postgres {

// Make one for each connection, so that a new password is picked up. It blocks, so no loop may.
class PasswordFileCopy {
 public:
  explicit PasswordFileCopy(const std::string& original);

  // Good for as long as this exists. Empty if the original is left to libpq.
  const std::string& path() const { return path_; }

 private:
  Fd memory_;
  std::string path_;
};

}  // namespace gyre::postgres
