#include "tools/bench/jobs/ledger.h"

#include <gtest/gtest.h>

namespace gyre::bench {
namespace {

std::string Payload(int64_t number) {
  std::string payload;
  Ledger::WritePayload(number, Clock::now(), payload);
  return payload;
}

class LedgerDeathTest : public testing::Test {
 protected:
  LedgerDeathTest() {
    ledger_.Accepted("first", Payload(0));
    ledger_.Finished("first", Payload(0));
  }

  Ledger ledger_{1};
};

TEST_F(LedgerDeathTest, AJobMayFinishBeforeItsSubmitterHears) {
  ledger_.Finished("second", Payload(1));
  ledger_.Accepted("second", Payload(1));
  ledger_.Check(2);
  EXPECT_EQ(ledger_.finished(), 2);
}

TEST_F(LedgerDeathTest, FindsAJobThatFinishedTwice) {
  EXPECT_DEATH(ledger_.Finished("first", Payload(0)), "job first finished twice");
}

TEST_F(LedgerDeathTest, FindsALostJob) {
  ledger_.Accepted("second", Payload(1));
  EXPECT_DEATH(ledger_.Check(2), "job number 1 did not finish");
}

TEST_F(LedgerDeathTest, StopsWaitingForAJobThatNeverFinishes) {
  ledger_.AwaitFinished(1, std::chrono::minutes(1));
  EXPECT_DEATH(ledger_.AwaitFinished(3, std::chrono::milliseconds(5)), "2 jobs never finished");
}

TEST_F(LedgerDeathTest, FindsAPayloadUnderAnotherId) {
  ledger_.Accepted("second", Payload(1));
  ledger_.Finished("third", Payload(1));
  EXPECT_DEATH(ledger_.Check(2), "job number 1 did not finish under the id");
}

TEST_F(LedgerDeathTest, FindsAnIdGivenTwice) {
  ledger_.Accepted("first", Payload(1));
  ledger_.Finished("first", Payload(1));
  EXPECT_DEATH(ledger_.Check(2), "two jobs were given one id");
}

TEST_F(LedgerDeathTest, FindsAChangedPayload) {
  std::string payload = Payload(1);
  payload.back() ^= 1;
  EXPECT_DEATH(ledger_.Finished("second", payload), "damaged");
}

}  // namespace
}  // namespace gyre::bench
