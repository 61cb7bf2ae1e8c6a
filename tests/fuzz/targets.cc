#include "tests/fuzz/targets.h"

#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {

const FuzzTargetsByName& FuzzTargets() {
  static const FuzzTargetsByName kTargets = [] {
    FuzzTargetsByName all;
    for (const auto subject :
         {BatchTargets, BuiltinTargets, JsonTargets, RecordTargets, SocketTargets, TextTargets}) {
      for (const auto& target : subject()) Require(all.insert(target).second);
    }
    return all;
  }();
  return kTargets;
}

}  // namespace gyre
