#include "services/supervisor/process/blame.h"

#include <csignal>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"

namespace gyre {
namespace {

// Whether the process brought the signal on itself.
bool IsFault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGABRT || signal == SIGTRAP;
}

std::string HowItEnded(const ExitStatus& exit) {
  if (exit.signal == 0) return absl::StrCat("exited with status ", exit.code);
  const char* name = sigabbrev_np(exit.signal);
  return name != nullptr ? absl::StrCat("was killed by SIG", name)
                         : absl::StrCat("was killed by signal ", exit.signal);
}

std::vector<RunningJob> JobsOnThreads(const KernelStats& stats) {
  std::vector<RunningJob> jobs;
  const auto add = [&jobs](const JobSlot& slot) {
    const std::optional<RunningJob> job = slot.Read();
    // A job can be on several threads at once.
    if (job && std::ranges::count(jobs, job->id, &RunningJob::id) == 0) jobs.push_back(*job);
  };
  add(stats.loop_job);
  std::ranges::for_each(stats.pool_jobs, add);
  return jobs;
}

}  // namespace

Verdict JudgeDeath(const ExitStatus& exit, const LastWords& last_words, const KernelStats& stats) {
  Verdict verdict;
  std::vector<RunningJob> suspects;
  if (last_words.failure) {
    verdict.death.set_reason("failed: " + *last_words.failure);
    verdict.restart_reason = RestartReason::kError;
  } else if (last_words.killed && exit.signal == SIGKILL) {
    verdict.death.set_reason("was killed " + *last_words.killed);
    verdict.restart_reason = last_words.stalled ? RestartReason::kStall : RestartReason::kError;
    // The pool's jobs were bystanders.
    const std::optional<RunningJob> job = stats.loop_job.Read();
    if (job && job->id == last_words.stalled_by) {
      suspects = {*job};
      verdict.culprit = job;
    }
  } else {
    verdict.death.set_reason(HowItEnded(exit));
    suspects = JobsOnThreads(stats);
    if (suspects.size() == 1 && IsFault(exit.signal)) verdict.culprit = suspects.front();
  }
  for (const RunningJob& job : suspects) {
    internal::Suspect& suspect = *verdict.death.add_suspects();
    suspect.set_job(job.id);
    suspect.set_guilty(verdict.culprit.has_value());
  }
  return verdict;
}

}  // namespace gyre
