// How many CPUs this process can really use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace gyre {

// The smallest CPU quota, in cores, of this process's cgroup and those above it, under cgroup v1
// or v2. /proc and the cgroup mounts are looked for below `root`. It reads files.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");

// The CPUs of the affinity mask, cut to the quota's whole cores, and at least 1. A kernel more than
// that would be throttled, which shows as lag on all of them.
uint32_t UsableCpus(std::optional<double> quota = CgroupCpuQuota());

}  // namespace gyre
