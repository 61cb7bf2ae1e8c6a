#include "services/store/postgres/url.h"

#include <gtest/gtest.h>

namespace gyre {
namespace {

TEST(MayHoldPassword, TellsAMistypedDatabaseFromAFolder) {
  EXPECT_TRUE(MayHoldPassword("postgresql+psycopg://gyre:secret@db/gyre"));
  EXPECT_TRUE(MayHoldPassword(" postgresql://gyre:secret@db/gyre"));
  EXPECT_TRUE(MayHoldPassword("host=db password=secret"));
  EXPECT_FALSE(MayHoldPassword("/var/lib/gyre"));
}

}  // namespace
}  // namespace gyre
