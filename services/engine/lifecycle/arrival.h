// A Submission of peer.proto, read with its job left encoded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "services/protocol/records.h"
#include "services/protocol/spec.h"

namespace gyre {

struct Arrival {
  // A router's token comes as a second part. Returns false if the part is malformed.
  [[nodiscard]] bool Merge(std::string_view part);

  Spec spec;
  Token token;
  std::vector<std::string> callers;
  std::string failure;
  bool wait = false;
};

}  // namespace gyre
