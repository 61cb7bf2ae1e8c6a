// Runs each fuzz target on seeded damage to its example. tools/fuzz goes much further.

#include "tests/fuzz/targets.h"

#include <random>

#include "gtest/gtest.h"

namespace gyre {
namespace {

// Damage to an example that is refused would hardly ever get past the parser's first checks.
TEST(FuzzTargets, AcceptTheirExamples) {
  for (const auto& [name, target] : FuzzTargets()) EXPECT_TRUE(target.run(target.example)) << name;
}

TEST(FuzzTargets, AllowABatchToBeRefusedForATagOfMoreThan32Bits) {
  EXPECT_FALSE(FuzzTargets().at("submitted-batch").run("\xf8\x80\x80\x80\x10\x01"));
}

TEST(FuzzTargets, SurviveDamagedExamples) {
  std::mt19937 random(1);
  for (const auto& [name, target] : FuzzTargets()) {
    for (int round = 0; round < 1000; ++round) {
      std::string input = target.example;
      for (int edits = 1 + round % 3; edits > 0; --edits) {
        const size_t place = random() % (input.size() + 1);
        const size_t removed = random() % 3;
        const size_t added = random() % 3;
        input.replace(place, removed, added, static_cast<char>(random()));
      }
      ASSERT_NO_THROW(target.run(input)) << name;
    }
  }
}

}  // namespace
}  // namespace gyre
