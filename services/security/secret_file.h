// Reads a file of tokens, certificates or a key. It blocks, so no loop may call it.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gyre {

struct SecretFile {
  // Its text, which is not empty and has no zero byte.
  absl::StatusOr<std::string> Read() const;
  // INVALID_ARGUMENT that names the flag, the file and `fault`; OK if that is.
  absl::Status Annotate(const absl::Status& fault) const;

  const char* flag;
  std::string path;
};

}  // namespace gyre
