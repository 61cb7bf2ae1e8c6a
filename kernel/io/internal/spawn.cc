#include "kernel/io/internal/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "kernel/io/internal/os.h"

namespace gyre::internal {
namespace {

enum class Step { kSetUp, kDescriptors, kDirectory, kExec };

struct Failure {
  Step step;
  int error;
};

// All that the child needs, made beforehand: it borrows our memory, so it may not allocate.
struct Plan {
  const ProcessOptions& options;
  const std::string& program;
  std::vector<char*> argv;
  std::vector<char*> env;
  std::vector<int> copies;  // Room for one descriptor for each of options.fds.
  int first_free_fd = 3;
  int report_fd = -1;
  pid_t parent = getpid();
};

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

absl::Status Validate(const ProcessOptions& options) {
  if (options.argv.empty()) return absl::InvalidArgumentError("argv is empty");
  absl::Status status = CheckNoZeroByte(options.program);
  status.Update(CheckNoZeroByte(options.cwd));
  for (const std::string& argument : options.argv) status.Update(CheckNoZeroByte(argument));
  if (options.env.has_value()) {
    for (const std::string& entry : *options.env) {
      // Only the name is shown: the value may be a secret.
      if (CheckNoZeroByte(entry).ok()) continue;
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "the variable ", entry.substr(0, entry.find_first_of("=\0", 0, 2)), " has a zero byte")));
    }
  }
  for (const auto& [target, source] : options.fds) {
    if (target < 0 || target == INT_MAX || fcntl(source, F_GETFD) < 0) {
      status.Update(absl::InvalidArgumentError(
          absl::StrCat("cannot give descriptor ", source, " to a child as ", target)));
    }
  }
  return status;
}

// A source may have the number of another's target, so all go out of the way first.
bool PlaceDescriptors(Plan& plan) {
  const int report_fd = fcntl(plan.report_fd, F_DUPFD_CLOEXEC, plan.first_free_fd);
  if (report_fd < 0) return false;
  plan.report_fd = report_fd;
  size_t i = 0;
  for (const auto& [target, source] : plan.options.fds) {
    plan.copies[i] = fcntl(source, F_DUPFD_CLOEXEC, plan.first_free_fd);
    if (plan.copies[i++] < 0) return false;
  }
  // For descriptors that other code opened without O_CLOEXEC. Linux has it from 5.11.
  close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC);
  i = 0;
  for (const auto& [target, source] : plan.options.fds) {
    if (dup2(plan.copies[i++], target) < 0) return false;
  }
  return true;
}

// Returns only if it fails, with errno set.
Step Exec(Plan& plan) {
  const ProcessOptions& options = plan.options;
  struct sigaction by_default {};
  by_default.sa_handler = SIG_DFL;
  for (int number = 1; number < NSIG; ++number) sigaction(number, &by_default, nullptr);
  if (options.new_session && setsid() < 0) return Step::kSetUp;
  if (options.die_with_parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return Step::kSetUp;
    // A parent that died before the prctl sends nothing.
    if (getppid() != plan.parent) _exit(127);
  }
  if (!PlaceDescriptors(plan)) return Step::kDescriptors;
  if (!options.cwd.empty() && chdir(options.cwd.c_str()) != 0) return Step::kDirectory;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(plan.program.c_str(), plan.argv.data(), plan.env.empty() ? environ : plan.env.data());
  return Step::kExec;
}

[[noreturn, gnu::noinline]] void RunChild(Plan& plan) {
  const Step step = Exec(plan);
  const Failure failure{step, errno};
  RetryInterrupted([&] { return write(plan.report_fd, &failure, sizeof(failure)); });
  _exit(127);
}

// vfork copies no page tables, so its cost does not grow with this process. posix_spawn, which
// does the same, cannot set PR_SET_PDEATHSIG.
[[gnu::noinline]] pid_t StartChild(Plan& plan) {
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) RunChild(plan);
  return pid;
}

absl::Status Describe(const Failure& failure, const Plan& plan) {
  std::string what = "run " + plan.program;
  if (failure.step == Step::kDescriptors) what = "give descriptors to " + plan.program;
  if (failure.step == Step::kDirectory) {
    what = absl::StrCat("enter ", plan.options.cwd, " to ", what);
  }
  return absl::ErrnoToStatus(failure.error, what);
}

}  // namespace

absl::StatusOr<pid_t> Spawn(const ProcessOptions& options) {
  if (absl::Status status = Validate(options); !status.ok()) return status;
  Plan plan{.options = options,
            .program = options.program.empty() ? options.argv[0] : options.program,
            .argv = Pointers(options.argv),
            .copies = std::vector<int>(options.fds.size())};
  if (options.env.has_value()) plan.env = Pointers(*options.env);
  if (!options.fds.empty()) plan.first_free_fd = std::max(3, options.fds.rbegin()->first + 1);

  // Not through shared memory: sanitizers and emulators turn vfork into fork.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Describe({Step::kSetUp, errno}, plan);
  const Fd reports(ends[0]);
  Fd report_end(ends[1]);
  plan.report_fd = report_end.get();

  // None of our handlers may run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = StartChild(plan);
  Failure failure{Step::kSetUp, errno};
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return Describe(failure, plan);

  report_end.Reset();
  if (RetryInterrupted([&] { return read(reports.get(), &failure, sizeof(failure)); }) <= 0) {
    return pid;
  }
  RetryInterrupted([&] { return waitpid(pid, nullptr, 0); });
  return Describe(failure, plan);
}

}  // namespace gyre::internal
