#include "services/supervisor/host/cpu_count.h"

#include <fstream>

#include "gtest/gtest.h"

namespace gyre {
namespace {

class CpuQuotaTest : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::remove_all(root_); }
  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << "\n";
  }

  const std::filesystem::path root_ = ::testing::TempDir() + "/root";
};

TEST_F(CpuQuotaTest, HalfACoreUnderV2IsOneKernel) {
  Write("proc/self/mountinfo", "36 27 0:32 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw");
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(CgroupCpuQuota(root_), 0.5);
  EXPECT_EQ(UsableCpus(CgroupCpuQuota(root_)), 1);
}

TEST_F(CpuQuotaTest, TheTightestAncestorCounts) {
  Write("proc/self/mountinfo", R"(36 27 0:32 / /my\040groups rw - cgroup2 cgroup2 rw)");
  Write("proc/self/cgroup", "0::/a/b:c/d");
  Write("my groups/a/cpu.max", "800000 100000");
  Write("my groups/a/b:c/cpu.max", "250000 100000");
  Write("my groups/a/b:c/d/cpu.max", "max 100000");
  EXPECT_EQ(CgroupCpuQuota(root_), 2.5);
}

TEST_F(CpuQuotaTest, ReadsAContainersOwnPartOfV1) {
  Write("proc/self/mountinfo",
        "37 36 0:33 /docker/x /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "38 36 0:34 /docker/x /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct");
  Write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/x\n0::/");
  Write("cg/cpu,cpuacct/cpu.cfs_period_us", "100000");
  Write("cg/cpu,cpuacct/cpu.cfs_quota_us", "300000");
  EXPECT_EQ(CgroupCpuQuota(root_), 3);
  Write("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(CgroupCpuQuota(root_), std::nullopt);
}

}  // namespace
}  // namespace gyre
