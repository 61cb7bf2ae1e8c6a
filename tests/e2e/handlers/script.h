// The handler that the tests run in C++. script.py and script.sh are the same in their languages.
//
// A payload is a list of steps, one a line: a verb, and perhaps an argument.
//
//   say TEXT, id, key, attempt, state, metadata NAME, zeros COUNT   add that to the result
//   append TEXT, clear     change the state
//   emit TEXT              adds an event
//   send KEY STEPS         adds a follow-up, whose steps are separated by semicolons
//   call KEY STEPS         the same as a call, whose answer is added to the result
//   fail-before N          fails the attempts before the Nth
//   retry-after SECONDS    fails the first attempt
//   permanent TEXT         fails the job
//   mark FILE              adds the attempt's number to a file, which no failure undoes
//   await FILE             waits until the file exists
//   die                    kills the process that runs the handler
//
// In C++ alone: `throw TEXT`; `kill-group`, which kills the whole server; and `block FILE` and
// `spin FILE`, which are `await` on the pool and without letting go of the loop.
#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernel/io/fs.h"
#include "kernel/sleep.h"
#include "services/sdk/job.h"

namespace script {

inline std::pair<std::string, std::string> FirstWordAndRest(const std::string& text) {
  return absl::StrSplit(text, absl::MaxSplits(' ', 1));
}

[[gnu::noinline]] inline void BlockUntilExists(const std::string& path) {
  while (access(path.c_str(), F_OK) != 0) usleep(10'000);  // The line that a stall should name.
}

inline gyre::Task<> AwaitFile(std::string path) {
  while (true) {
    const auto found = co_await gyre::fs::Stat(path);
    if (found.ok()) co_return;
    co_await gyre::Sleep(absl::Milliseconds(10));
  }
}

// The steps that do not wait. Gives what to add to the result.
inline gyre::Result Step(gyre::Job& job, const std::string& verb, const std::string& argument,
                         std::string& state) {
  if (verb == "say") return argument;
  if (verb == "id") return job.id();
  if (verb == "key") return std::string(job.key());
  if (verb == "attempt") return std::to_string(job.attempt());
  if (verb == "state") return state;
  if (verb == "metadata") return std::string(job.metadata(argument).value_or("none"));
  if (verb == "zeros") return std::string(std::stoul(argument), '\0');
  if (verb == "append") job.SetState(state += argument);
  if (verb == "clear") job.SetState(state = "");
  if (verb == "emit") job.Emit(argument);
  if (verb == "fail-before" && job.attempt() < std::stoul(argument)) {
    return absl::InternalError("attempt " + std::to_string(job.attempt()) + " is too early");
  }
  if (verb == "retry-after" && job.attempt() == 1) {
    return gyre::RetryAfter(absl::Seconds(std::stod(argument)), "not yet");
  }
  if (verb == "permanent") return gyre::Permanent(argument);
  if (verb == "mark") std::ofstream(argument, std::ios::app) << job.attempt() << '\n';
  if (verb == "die") std::abort();
  if (verb == "kill-group") kill(0, SIGKILL);
  if (verb == "throw") throw std::runtime_error(argument);
  if (verb == "spin") BlockUntilExists(argument);
  return "";
}

inline gyre::Task<gyre::Result> Handle(gyre::Job& job) {
  std::string result;
  std::string state(job.state());
  const std::vector<std::string> steps = absl::StrSplit(std::string(job.payload()), '\n');
  for (const std::string& step : steps) {
    const auto [verb, argument] = FirstWordAndRest(step);
    const auto [key, its_steps] = FirstWordAndRest(argument);
    const std::string payload = absl::StrReplaceAll(its_steps, {{";", "\n"}});
    const gyre::NewJob other = {.kind = job.kind(), .key = key, .payload = payload};
    gyre::Result said = Step(job, verb, argument, state);
    if (verb == "send") job.Send(other);
    if (verb == "call") said = co_await job.Call(other);
    if (verb == "await") co_await AwaitFile(argument);
    if (verb == "block") {
      const auto block = [path = argument] { BlockUntilExists(path); };
      (co_await job.Offload(block)).IgnoreError();
    }
    if (!said.ok()) co_return said;
    result += *said;
  }
  co_return result;
}

}  // namespace script
