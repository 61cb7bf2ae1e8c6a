#include "services/protocol/work_stream.h"

#include <string>

#include "gtest/gtest.h"
#include "services/protocol/limits.h"

namespace gyre {
namespace {

void AddOutcome(v1::WorkRequest& batch, int follow_ups, int events) {
  v1::Outcome& outcome = *batch.add_outcomes();
  outcome.mutable_lease()->set_number(batch.outcomes_size());
  v1::Success& success = *outcome.mutable_success();
  for (int i = 0; i < follow_ups; ++i) success.add_follow_ups()->set_kind(std::to_string(i));
  for (int i = 0; i < events; ++i) success.add_events(std::to_string(i));
  success.set_restart("comes after them");
}

TEST(WorkStreamTest, OnlyTheFirstEffectThatIsTooManyIsDecoded) {
  v1::WorkRequest sent;
  v1::WorkRequest expected;
  AddOutcome(sent, 4 * kMaxEffects, 2);
  AddOutcome(expected, kMaxEffects + 1, 2);
  AddOutcome(sent, kMaxEffects, kMaxEffects);
  AddOutcome(expected, kMaxEffects, kMaxEffects);
  AddOutcome(sent, 0, 4 * kMaxEffects);
  AddOutcome(expected, 0, kMaxEffects + 1);
  const std::string encoded = sent.SerializeAsString();

  const absl::StatusOr<v1::WorkRequest> read = ReadWorkRequest(encoded);
  ASSERT_TRUE(read.ok());
  EXPECT_TRUE(read->SerializeAsString() == expected.SerializeAsString());
  EXPECT_FALSE(CheckSuccess(read->outcomes(0).success(), true, {}).ok());
  EXPECT_TRUE(CheckSuccess(read->outcomes(1).success(), true, {}).ok());
  EXPECT_FALSE(CheckSuccess(read->outcomes(2).success(), true, {}).ok());
  EXPECT_FALSE(ReadWorkRequest(encoded + "\x12\x05").ok());
}

}  // namespace
}  // namespace gyre
