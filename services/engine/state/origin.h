// The part of a job that never changes, as the engine holds it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "services/common/job_id.h"
#include "services/protocol/spec.h"

namespace gyre {

// The fields are those of JobRecord. A copy shares the spec's bytes.
struct Origin {
  JobId id = 0;
  int64_t created_us = 0;
  std::vector<std::string> callers;
  Spec spec;
};

}  // namespace gyre
