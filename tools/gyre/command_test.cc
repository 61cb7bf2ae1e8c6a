#include "tools/gyre/command.h"

#include <gtest/gtest.h>
#include <openssl/rand.h>

#include <array>
#include <cstdlib>
#include <string>

namespace gyre {
namespace {

bool OpenSslWorks() {
  unsigned char byte = 0;
  return RAND_bytes(&byte, 1) == 1;
}

// The handler that is registered first runs last, as late as a thread that nobody joins.
[[noreturn]] void UseOpenSslDuringExit() {
  if (std::atexit([] { std::_Exit(OpenSslWorks() ? 0 : 1); }) != 0) std::abort();
  std::string program = "gyre";
  std::string flag = "--version";
  std::array<char*, 3> argv = {program.data(), flag.data(), nullptr};
  if (Main(2, argv.data()) != 0 || !OpenSslWorks()) std::abort();
  std::exit(2);  // NOLINT(concurrency-mt-unsafe)
}

TEST(MainDeathTest, OpenSslWorksUntilTheProcessHasGone) {
  EXPECT_EXIT(UseOpenSslDuringExit(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace gyre
