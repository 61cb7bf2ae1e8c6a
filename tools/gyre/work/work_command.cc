#include "tools/gyre/work/work_command.h"

#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/io/signal.h"
#include "kernel/pool.h"
#include "kernel/sleep.h"
#include "kernel/task_scope.h"
#include "kernel/timer.h"
#include "services/common/log.h"
#include "services/common/text.h"
#include "services/common/version.h"
#include "services/protocol/limits.h"
#include "tools/gyre/work/command_attempt.h"
#include "tools/gyre/work/link.h"
#include "tools/gyre/work/preflight.h"
#include "tools/gyre/work/scratch.h"
#include "tools/gyre/work/script_listener.h"
#include "tools/gyre/work/script_terms.h"

namespace gyre {
namespace {

// After the last command has ended. Leases do not outlast this without a stream.
constexpr absl::Duration kTimeForReceipts = absl::Seconds(5);

// A signal that is sent to several processes may reach a command before it reaches the worker.
constexpr absl::Duration kTimeForOwnSignal = absl::Seconds(1);

// A shell, and many a program that catches a signal, exits with 128 plus its number.
bool EndedByStopSignal(const ExitStatus& exit) {
  const int number = exit.signal != 0 ? exit.signal : exit.code - 128;
  return number == SIGTERM || number == SIGINT;
}

// Whether it is a failure that the command did not ask for.
bool IsUnplannedFailure(const v1::Outcome& outcome) {
  return outcome.has_failure() && !outcome.failure().permanent() &&
         !outcome.failure().has_retry_after();
}

v1::Hello HelloFor(const std::string& kind) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  v1::Hello hello;
  hello.add_kinds(kind);
  hello.set_name(absl::StrCat("gyre work, pid ", getpid(), " on ", Printable(host)));
  hello.set_host(Printable(host));
  hello.set_version("gyre " + std::string(kVersion));
  return hello;
}

class Worker {
 public:
  Worker(Loop& loop, const ClientOptions& client, const WorkOptions& options,
         std::filesystem::path scratch)
      : loop_(loop), options_(options), scratch_(std::move(scratch)), client_(client) {}

  absl::Status Run() {
    absl::Status caught = sigterm_.Start(SIGTERM, [this] { OnSignal(); });
    caught.Update(sigint_.Start(SIGINT, [this] { OnSignal(); }));
    if (!caught.ok()) return caught;
    ListenToScripts();
    link_ = std::make_unique<Link>(
        loop_.inbox(), client_.server, HelloFor(options_.kind), options_.concurrency,
        Link::Callbacks{
            .on_assignment = std::bind_front(&Worker::OnAssignment, this),
            .on_revocation = std::bind_front(&Worker::OnRevocation, this),
            .on_result = std::bind_front(&Worker::OnResult, this),
            .on_end = std::bind_front(&Worker::OnLinkEnd, this),
        });
    loop_.Run();
    if (const size_t held = link_->held(); held > 0) {
      LogWarning("the server did not confirm some outcomes; those jobs may run again",
                 {{"jobs", held}});
    }
    return outcome_;
  }

 private:
  // A sandbox may forbid Unix sockets, which only workflows need.
  void ListenToScripts() {
    const absl::Status started = scripts_.Start(std::bind_front(&Worker::OnScriptConnection, this));
    if (started.ok()) {
      setenv(kWorkSocketVariable, scripts_.name().c_str(), /*replace=*/1);
      return;
    }
    unsetenv(kWorkSocketVariable);
    LogWarning("commands will not be able to use `gyre step`, `sleep` or `receive`",
               {{"reason", std::string(started.message())}});
  }

  void OnAssignment(v1::Assignment assignment, size_t max_bytes) {
    if (draining_) return HandBack(assignment.lease());
    tasks_.Start(Attempt(std::move(assignment), max_bytes));
  }

  Task<> Attempt(v1::Assignment assignment, size_t max_bytes) {
    const v1::Lease lease = assignment.lease();
    CommandAttempt attempt(loop_, *link_, note_pacer_, std::move(assignment),
                           scratch_ / absl::StrCat(++attempts_made_), max_bytes);
    running_[IdOf(lease)] = &attempt;
    absl::StatusOr<v1::Outcome> outcome = co_await attempt.Run(options_.command);
    const bool unplanned = outcome.ok() && IsUnplannedFailure(*outcome);
    if (unplanned && !signalled_ && EndedByStopSignal(attempt.exit())) {
      co_await Sleep(kTimeForOwnSignal);
    }
    running_.erase(IdOf(lease));
    if (unplanned && signalled_) {
      // systemd signals a service's every process, and a command may then exit with any status.
      LogInfo("handing back a job whose command failed while the worker was stopping",
              {{"job", lease.job()}, {"error", outcome->failure().error()}});
      HandBack(lease);
    } else if (outcome.ok()) {
      if (outcome->has_failure() && !IsSnooze(*outcome)) {
        LogWarning("an attempt failed", {{"job", lease.job()},
                                         {"attempt", attempt.assignment().attempt()},
                                         {"error", outcome->failure().error()}});
      }
      *outcome->mutable_lease() = lease;
      link_->Report(*std::move(outcome));
    } else {
      // The next job would fare no better.
      outcome_.Update(absl::InvalidArgumentError(
          absl::StrCat("cannot start the command: ", outcome.status().message())));
      Drain();
      HandBack(lease);
    }
    EndIfIdle();
  }

  void HandBack(const v1::Lease& lease) {
    v1::Outcome outcome = HandBackOutcome();
    *outcome.mutable_lease() = lease;
    link_->Report(std::move(outcome));
  }

  void OnRevocation(const v1::Revocation& revocation) {
    const auto attempt = running_.find(IdOf(revocation.lease()));
    if (attempt == running_.end()) return;
    LogInfo("stopping a command",
            {{"job", revocation.lease().job()}, {"reason", revocation.reason()}});
    attempt->second->Stop();
  }

  void OnResult(v1::OperationResult result) {
    const auto attempt = running_.find(IdOf(result.lease()));
    if (attempt != running_.end()) attempt->second->OnResult(std::move(result));
  }

  void OnScriptConnection(Fd connection, pid_t process, pid_t session) {
    for (const auto& [id, attempt] : running_) {
      if (attempt->session() != session) continue;
      // A job that waits takes no slot, so more commands may run than were reserved for.
      ReserveDescriptors(options_.concurrency + 2 * running_.size()).IgnoreError();
      return attempt->Serve(std::move(connection), process);
    }
  }

  void OnLinkEnd(const absl::Status& status) {
    outcome_.Update(status);
    link_ended_ = draining_ = true;
    StopCommands();
    EndIfIdle();
  }

  void OnSignal() {
    signalled_ = true;
    if (draining_) return StopCommands();
    Drain();
    EndIfIdle();
  }

  void Drain() {
    if (std::exchange(draining_, true)) return;
    LogInfo("taking no more jobs", {{"running", running_.size()}});
    link_->Close();
    deadline_.Start(options_.drain, [this] { StopCommands(); });
  }

  void StopCommands() {
    for (const auto& [id, attempt] : running_) attempt->Stop();
  }

  void EndIfIdle() {
    if (!draining_ || !running_.empty()) return;
    if (link_ended_) return loop_.Stop();
    deadline_.Start(kTimeForReceipts, [this] { loop_.Stop(); });
  }

  Loop& loop_;
  const WorkOptions& options_;
  const std::filesystem::path scratch_;
  const ClientOptions& client_;
  Signal sigterm_{loop_};
  Signal sigint_{loop_};
  Timer deadline_{loop_};
  ScriptListener scripts_{loop_};
  std::unique_ptr<Link> link_;
  NotePacer note_pacer_{loop_};
  std::map<LeaseId, CommandAttempt*> running_;
  uint64_t attempts_made_ = 0;
  bool signalled_ = false;
  bool draining_ = false;
  bool link_ended_ = false;
  absl::Status outcome_;
  TaskScope tasks_{loop_};
};

}  // namespace

absl::Status WorkCommand(const ClientOptions& client, const WorkOptions& options) {
  absl::Status ready = CheckActor(options.kind, "");
  ready.Update(CheckProgram(options.command.front()));
  ready.Update(ReserveDescriptors(options.concurrency));
  if (!ready.ok()) return ready;
  const absl::StatusOr<std::unique_ptr<Scratch>> scratch = Scratch::Create();
  if (!scratch.ok()) return scratch.status();

  // So that a `gyre submit` inside the command reaches the same server.
  setenv("GYRE_SERVER", client.server.c_str(), /*replace=*/1);
  // A worker that is started inside a step is not part of it.
  unsetenv(kStepIdVariable);
  // A log that nobody reads any more is no reason to die. An ignored SIGCHLD, which a parent can
  // pass on, would lose the commands' exit statuses.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);

  const absl::StatusOr<std::unique_ptr<Pool>> pool = Pool::Create();
  if (!pool.ok()) return pool.status();
  const absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create({.pool = pool->get()});
  if (!loop.ok()) return loop.status();
  ConfigureLog(client.json, "worker");
  absl::Status outcome = Worker(**loop, client, options, (*scratch)->path()).Run();
  FlushLog();
  return outcome;
}

}  // namespace gyre
