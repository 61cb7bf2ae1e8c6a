#include "services/supervisor/host/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace gyre {
namespace {

using std::filesystem::path;

bool ListsCpu(const std::string& controllers) {
  return absl::StrContains("," + controllers + ",", ",cpu,");
}

// A line of /proc/self/cgroup is "ID:CONTROLLERS:PATH", with no controllers under v2.
std::optional<path> OwnGroup(const path& root, bool v2) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (v2 ? fields[1].empty() : ListsCpu(fields[1]))) return fields[2];
  }
  return {};
}

// No limit is "max" under v2, which reads as 0, and -1 under v1.
std::optional<double> QuotaOf(const path& group, bool v2) {
  double quota = 0;
  double period = 0;
  if (v2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return quota / period;
}

path Unescaped(const std::string& field) {
  std::string text;
  absl::CUnescape(field, &text);
  return text;
}

}  // namespace

std::optional<double> CgroupCpuQuota(const path& root) {
  std::optional<double> smallest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS"
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool v2 = type == "cgroup2";
    if (!v2 && !(type == "cgroup" && ListsCpu(fields.back()))) continue;
    const std::optional<path> own = OwnGroup(root, v2);
    if (!own) continue;
    // A container may have mounted only its own part of the tree.
    const path below = own->lexically_relative(Unescaped(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    path group = root / Unescaped(fields[4]).relative_path();
    for (const path& step : "." / below) {
      group /= step;
      const std::optional<double> quota = QuotaOf(group, v2);
      if (quota && (!smallest || quota < smallest)) smallest = quota;
    }
  }
  return smallest;
}

uint32_t UsableCpus(std::optional<double> quota) {
  // Room for the 8,192 CPUs that Linux can have.
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof(mask), mask.data());
  const double cpus = CPU_COUNT_S(sizeof(mask), mask.data());
  return static_cast<uint32_t>(std::max(std::min(cpus, quota.value_or(cpus)), 1.0));
}

}  // namespace gyre
