#include "services/runtime/output_budget.h"

#include <list>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/testing.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;

constexpr size_t kMiB = size_t{1} << 20;

struct Reader {
  explicit Reader(OutputBudget& budget)
      : queue(budget, [this](bool at_once) {
          cut_off = true;
          queue.KeepFirst(at_once ? 0 : 1);
          queue.SetBacklog(0);
        }) {}

  bool cut_off = false;
  OutputBudget::Queue queue;
};

class OutputBudgetTest : public ::testing::Test {
 protected:
  Reader& Unread(size_t mebibytes) {
    Reader& reader = readers_.emplace_back(budget_);
    for (size_t i = 0; i < mebibytes; ++i) reader.queue.Push(budget_.Hold(std::string(kMiB, 'x')));
    return reader;
  }

  void Pass(absl::Duration time) {
    sim_.Block(time);
    for (int i = 0; i < 3; ++i) sim_.loop().Run(RunMode::kNoWait);
  }

  SimulatedLoop sim_;
  OutputBudget budget_{sim_.loop(), 16 * kMiB};
  std::list<Reader> readers_;
};

TEST_F(OutputBudgetTest, EqualBytesAreMadeAndCountedOnce) {
  int made = 0;
  for (int i = 0; i < 100; ++i) {
    Unread(0).queue.Push(budget_.Share("key", [&made] { return std::string(kMiB, ++made); }));
  }
  EXPECT_EQ(made, 1);
  EXPECT_LT(budget_.used_bytes(), 2 * kMiB);
  readers_.clear();
  Pass(absl::Seconds(1));
  EXPECT_EQ(budget_.used_bytes(), 0);
}

TEST_F(OutputBudgetTest, ALateReaderIsCutOffOnlyWhenTheBudgetIsFull) {
  const Reader& late = Unread(10);
  Pass(absl::Minutes(1));
  EXPECT_FALSE(late.cut_off);
  const Reader& fresh = Unread(10);
  Pass(absl::Seconds(1));
  EXPECT_TRUE(late.cut_off);
  EXPECT_FALSE(fresh.cut_off);
}

TEST_F(OutputBudgetTest, AtTwiceTheBudgetThoseFurthestBehindGoAtOnce) {
  const OutputBudget::Bytes shared = budget_.Hold(std::string(kMiB, 'x'));
  for (int i = 0; i < 1000; ++i) Unread(0).queue.Push(shared);
  Reader& paused = Unread(0);
  paused.queue.OnBacklogWrite(kMiB);
  paused.queue.SetBacklog(kMiB);
  Pass(absl::Milliseconds(1));
  const Reader& older = Unread(16);
  Pass(absl::Milliseconds(1));
  const Reader& newer = Unread(16);
  Pass(absl::ZeroDuration());
  EXPECT_TRUE(older.cut_off);
  EXPECT_FALSE(newer.cut_off || paused.cut_off || readers_.front().cut_off);
}

TEST_F(OutputBudgetTest, ReservationsWaitForRoomAndANewcomerIsNotStuckBehindACrowd) {
  Reader& hog = Unread(16);
  std::vector<int> granted;
  std::list<OutputBudget::Reservation> reservations;
  for (int i = 0; i < 10; ++i) {
    reservations.emplace_back(budget_, kMiB, [&granted, i] { granted.push_back(i); });
  }
  Pass(absl::ZeroDuration());
  EXPECT_THAT(granted, ElementsAre());
  Pass(absl::Milliseconds(100));
  EXPECT_THAT(granted, ElementsAre(9));
  reservations.pop_back();
  hog.queue.KeepFirst(0);
  Pass(absl::ZeroDuration());
  EXPECT_THAT(granted, ElementsAre(9, 0, 8));
}

}  // namespace
}  // namespace gyre
