#include "tools/gyre/work/process_tree.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace gyre {
namespace {

std::vector<pid_t> ChildrenOf(pid_t process) {
  std::ifstream file(absl::StrCat("/proc/", process, "/task/", process, "/children"));
  return {std::istream_iterator<pid_t>(file), std::istream_iterator<pid_t>()};
}

bool SleepsInItsOnlyThread(pid_t process) {
  std::string status;
  std::getline(std::ifstream(absl::StrCat("/proc/", process, "/status")), status, '\0');
  return absl::StrContains(status, "\nState:\tS") && absl::StrContains(status, "\nThreads:\t1\n");
}

}  // namespace

bool OnlyWaitsFor(pid_t process, const std::set<pid_t>& waiting) {
  if (waiting.contains(process)) return true;
  const std::vector<pid_t> children = ChildrenOf(process);
  const auto waits = [&waiting](pid_t child) { return OnlyWaitsFor(child, waiting); };
  // Asked twice, since it may have started another child and gone to sleep in between.
  return !children.empty() && std::ranges::all_of(children, waits) &&
         SleepsInItsOnlyThread(process) && ChildrenOf(process) == children;
}

}  // namespace gyre
