#include "services/supervisor/process/blame.h"

#include <csignal>

#include "gtest/gtest.h"

namespace gyre {
namespace {

class BlameTest : public ::testing::Test {
 protected:
  // Such as "was killed by SIGSEGV: 1! 2", where job 1 is guilty.
  std::string Judge(int signal, const LastWords& last_words = {}) {
    const internal::Death death = JudgeDeath({.signal = signal}, last_words, *stats_).death;
    std::string text = death.reason() + ":";
    for (const internal::Suspect& suspect : death.suspects()) {
      text += " " + std::to_string(suspect.job()) + (suspect.guilty() ? "!" : "");
    }
    return text;
  }

  std::unique_ptr<KernelStats> stats_ = std::make_unique<KernelStats>();
};

TEST_F(BlameTest, AFaultConvictsOnlyAJobThatRanAlone) {
  stats_->pool_jobs[3].Set(2, "gzip", "");
  EXPECT_EQ(Judge(SIGSEGV), "was killed by SIGSEGV: 2!");
  EXPECT_EQ(Judge(SIGKILL), "was killed by SIGKILL: 2");
  stats_->loop_job.Set(1, "spin", "");
  EXPECT_EQ(Judge(SIGSEGV), "was killed by SIGSEGV: 1 2");
}

TEST_F(BlameTest, AStallConvictsTheJobThatHeldTheLoopAndNoOther) {
  stats_->loop_job.Set(1, "spin", "");
  stats_->pool_jobs[0].Set(2, "gzip", "");
  EXPECT_EQ(Judge(SIGKILL, {.killed = "so", .stalled = true, .stalled_by = 1}),
            "was killed so: 1!");
  EXPECT_EQ(Judge(SIGKILL, {.killed = "so", .stalled = true, .stalled_by = 7}), "was killed so:");
  EXPECT_EQ(Judge(0, {.failure = "disk full"}), "failed: disk full:");
}

}  // namespace
}  // namespace gyre
