// For LD_PRELOAD. While the file CLOCK_FILE holds a 64-bit number other than 0, the wall clock
// stands at that many seconds since 1970.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t* seconds;

__attribute__((constructor)) static void MapFile(void) {
  const int file = open(getenv("CLOCK_FILE"), O_RDONLY);
  seconds = mmap(NULL, sizeof(*seconds), PROT_READ, MAP_SHARED, file, 0);
  close(file);
}

int clock_gettime(clockid_t clock, struct timespec* now) {
  const int64_t set = clock == CLOCK_REALTIME && seconds != NULL ? *seconds : 0;
  if (set == 0) return (int)syscall(SYS_clock_gettime, clock, now);
  *now = (struct timespec){.tv_sec = set};
  return 0;
}
