// Keeps jemalloc's start-up away from preloaded libraries.
//
// jemalloc calls the two functions below while it holds the lock on its own start-up. libfaketime
// replaces both, and allocates when it is first called, so the process would deadlock before main.
// A definition in the program comes before a preloaded one. These answer jemalloc's early calls
// themselves, and pass the others on.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace {

int ReadClockBySystemCall(clockid_t clock, timespec* time) noexcept {
  return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
}

// The definition that the program would have used if it had none of its own.
template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

using ReadClock = int(clockid_t, timespec*);
constinit ReadClock* read_clock = ReadClockBySystemCall;

// It runs after the shared libraries have started, and before the program's other initializers.
[[gnu::constructor(101)]] void UseTheUsualClock() { read_clock = Next<ReadClock>("clock_gettime"); }

}  // namespace

// The names are the C library's, whose headers name the parameters with reserved words.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  return read_clock(clock, time);
}

extern "C" int pthread_cond_init(pthread_cond_t* condition,
                                 const pthread_condattr_t* attributes) noexcept {
  if (attributes == nullptr) {
    *condition = PTHREAD_COND_INITIALIZER;
    return 0;
  }
  static auto* const next =
      Next<int(pthread_cond_t*, const pthread_condattr_t*)>("pthread_cond_init");
  return next(condition, attributes);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
