// A fuzz target for each parser that gyre has of its own. Each aborts if something is wrong.
#pragma once

#include <map>
#include <string>

namespace gyre {

struct FuzzTarget {
  // Returns whether the parser accepted the input.
  bool (*run)(const std::string& input);
  // An input that it accepts, to start from.
  std::string example;
};

using FuzzTargetsByName = std::map<std::string, FuzzTarget>;

const FuzzTargetsByName& FuzzTargets();

}  // namespace gyre
