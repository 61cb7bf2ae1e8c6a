// simulate FIRST COUNT [--trace] [--no-fence] [--flow-control]: runs COUNT seeds, each in a process
// of its own, and prints a digest of each one's history. It stops at the first that breaks a
// guarantee. Otherwise it ends by saying how many seeds reached each of the rare paths.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "services/common/log.h"
#include "services/common/rare_path.h"
#include "services/store/sqlite/maintenance.h"
#include "tests/simulation/heap.h"
#include "tests/simulation/retention.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/world.h"

namespace gyre {
namespace {

uint64_t digest = 0;
bool tracing = false;

// How many seeds have reached each rare path, in memory that their processes share.
class PathCounts {
 public:
  PathCounts() {
    for (const RarePath* path = RarePath::first; path != nullptr; path = path->next) {
      paths_.emplace(path->name, path);
    }
    void* const memory = mmap(nullptr, paths_.size() * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    seeds_ = {static_cast<uint64_t*>(memory), paths_.size()};
  }

  void AddThisSeed() {
    for (size_t i = 0; const auto& [name, path] : paths_) seeds_[i++] += path->reached ? 1 : 0;
  }
  void Print() const {
    for (size_t i = 0; const auto& [name, path] : paths_) {
      absl::PrintF("%d seeds reached: %s\n", seeds_[i++], name);
    }
  }

 private:
  std::map<std::string, const RarePath*> paths_;
  std::span<uint64_t> seeds_;
};

std::string NewStore(std::string folder) {
  std::filesystem::create_directory(folder);
  if (!PrepareSqliteStore(folder).ok()) _exit(2);
  return folder;
}

}  // namespace

void simulation::Trace(const std::string& line) {
  digest = XXH3_64bits_withSeed(line.data(), line.size(), digest);
  if (tracing) std::puts(line.c_str());
}

void simulation::Violation(const std::string& what) {
  std::puts(what.c_str());
  _exit(1);
}

// In place of the server's log, which has a thread.
void LogInfo(std::string_view message, const LogFields&) {
  simulation::Trace(std::string(message));
}
void LogWarning(std::string_view message, const LogFields& fields) { LogInfo(message, fields); }
void LogError(std::string_view message, const LogFields& fields) { LogInfo(message, fields); }
void FlushLog() {}

}  // namespace gyre

int main(int argc, char** argv) {
  uint64_t first = 0;
  uint64_t count = 0;
  std::set<std::string> flags(argv + std::min(argc, 3), argv + argc);
  gyre::tracing = flags.erase("--trace") > 0;
  const gyre::simulation::RunOptions options{.fenced = flags.erase("--no-fence") == 0,
                                             .flow_control = flags.erase("--flow-control") > 0};
  if (argc < 3 || !absl::SimpleAtoi(argv[1], &first) || !absl::SimpleAtoi(argv[2], &count) ||
      !flags.empty()) {
    std::fputs("usage: simulate FIRST COUNT [--trace] [--no-fence] [--flow-control]\n", stderr);
    return 2;
  }
  setlinebuf(stdout);
  gyre::PathCounts paths;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    // In memory: what a flush does is the power-loss test's business.
    std::string folder = "/dev/shm/gyre-simulation-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) return 2;
    const pid_t child = fork();
    if (child == 0) {
      gyre::simulation::UseRepeatableHeap();
      gyre::simulation::RunScenario(seed, gyre::NewStore(folder + "/main"), options);
      gyre::simulation::RunWithShortRetention(seed, gyre::NewStore(folder + "/retention"));
      absl::PrintF("seed %d passed: %016x\n", seed, gyre::digest);
      paths.AddThisSeed();
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    std::filesystem::remove_all(folder);
    if (status != 0) {
      if (WIFSIGNALED(status)) absl::PrintF("it was killed by signal %d\n", WTERMSIG(status));
      absl::PrintF("seed %d failed; replay it with: simulate %d 1 --trace%s%s\n", seed, seed,
                   options.fenced ? "" : " --no-fence",
                   options.flow_control ? " --flow-control" : "");
      return 1;
    }
  }
  paths.Print();
}
