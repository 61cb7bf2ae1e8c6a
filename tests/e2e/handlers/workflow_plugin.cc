// Workflows for plugin_workflows_test.py. They work with files in the server's folder, whose names
// start with the job's payload, so that a test can change their code and see what they have done.
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernel/combinators.h"
#include "kernel/sleep.h"
#include "services/sdk/plugin.h"

namespace {

using gyre::ChildJob;
using gyre::Job;
using gyre::Result;
using gyre::Task;

std::string PathOf(Job& job, const std::string& name) {
  return std::string(job.payload()) + "." + name;
}

std::string Read(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Notes that it has run, and does what the file with its name says.
Task<Result> Work(Job& job, std::string name) {
  std::ofstream(PathOf(job, "ran"), std::ios::app) << name << " " << job.step_id() << "\n";
  const std::string path = PathOf(job, name);
  while (Read(path) == "hold") co_await gyre::Sleep(absl::Milliseconds(5));
  const std::string order = Read(path);
  if (order == "refuse") co_return gyre::Permanent("refused");
  if (order == "throw") throw std::runtime_error("thrown");
  if (order == "swell") co_return std::string(job.max_bytes() + 1, 'x');
  if (order == "nest") co_return co_await job.Receive("inner");
  if (order == "call") co_return co_await job.Call({.kind = "echo"});
  const auto value = [name] { return name; };
  co_return co_await job.Offload(value);
}

// One of: step NAME, receive NAME, sleep NAME, call TEXT and dropped NAME, with was=OLD, added,
// tries=N and ms=N.
Task<Result> Perform(Job& job, const std::vector<std::string>& words) {
  const std::string& name = words.at(1);
  gyre::StepOptions step;
  absl::Duration time = absl::InfiniteDuration();
  for (const std::string& word : words) {
    if (word == "added") step.added = true;
    if (word.starts_with("was=")) step.was = std::string_view(word).substr(4);
    if (word.starts_with("tries=")) step.max_attempts = std::stoi(word.substr(6));
    if (word.starts_with("ms=")) time = absl::Milliseconds(std::stoi(word.substr(3)));
  }
  if (words[0] == "step") co_return co_await job.Step(name, Work(job, name), step);
  if (words[0] == "call") co_return co_await job.Call({.kind = "echo", .payload = name});
  if (words[0] == "receive") {
    co_return co_await job.Receive(name, time, {.was = step.was, .added = step.added});
  }
  if (words[0] == "dropped") job.Dropped(name);
  if (words[0] == "sleep") {
    const absl::Status slept = co_await job.SleepFor(name, time);
    if (!slept.ok()) co_return slept;
  }
  co_return "-";
}

// Operations between semicolons. After `undo NAME`, an error is followed by a step for its cause.
Task<Result> Branch(Job& job, std::string code) {
  std::vector<std::string> values;
  std::string undo;
  const std::vector<std::string> lines = absl::StrSplit(code, ';');
  for (const std::string& line : lines) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (words.at(0) == "undo") {
      undo = words.at(1);
      continue;
    }
    const Result value = co_await Perform(job, words);
    if (!value.ok() && !undo.empty()) {
      if (gyre::IsStepFailure(value.status())) undo += "-failure";
      if (gyre::IsReceiveTimeout(value.status())) undo += "-timeout";
      if (gyre::IsCancellation(value.status())) undo += "-cancellation";
      (co_await job.Step(undo, Work(job, undo))).IgnoreError();
    }
    if (!value.ok()) co_return value;
    values.push_back(*value);
  }
  co_return absl::StrJoin(values, " ");
}

// Branches between bars, which run side by side.
Task<Result> Flow(Job& job) {
  std::vector<Task<Result>> branches;
  for (const absl::string_view code : absl::StrSplit(Read(PathOf(job, "code")), '|')) {
    branches.push_back(Branch(job, std::string(code)));
  }
  const std::vector<Result> results = co_await gyre::AllOf(std::move(branches));
  std::vector<std::string> values;
  for (const Result& result : results) {
    if (!result.ok()) co_return result;
    values.push_back(*result);
  }
  co_return absl::StrJoin(values, " | ");
}

// Spawns a flow for each word of its file "children", and names each after its place.
Task<absl::StatusOr<std::vector<ChildJob>>> SpawnFlows(Job& job) {
  const std::vector<std::string> payloads = absl::StrSplit(Read(PathOf(job, "children")), ' ');
  std::vector<ChildJob> children;
  for (const std::string& payload : payloads) {
    const std::string name = absl::StrCat("child", children.size());
    const absl::StatusOr<ChildJob> child =
        co_await job.Spawn({.kind = "flow", .payload = payload}, {.name = name});
    if (!child.ok()) co_return child.status();
    children.push_back(*child);
  }
  co_return children;
}

Task<Result> FanOut(Job& job) {
  const auto children = co_await SpawnFlows(job);
  if (!children.ok()) co_return children.status();
  const auto results = co_await job.JoinAll(*children);
  if (!results.ok()) co_return results.status();
  const Result again = co_await job.Join(children->front());
  co_return absl::StrJoin(*results, ", ") + ", again " + again.value();
}

Task<Result> Race(Job& job) {
  const auto children = co_await SpawnFlows(job);
  if (!children.ok()) co_return children.status();
  const std::vector<std::string> signals = {"stop"};
  const absl::Duration timeout = absl::Milliseconds(std::stoi(Read(PathOf(job, "ms"))));
  const auto winner =
      co_await job.First("race", {.children = *children, .signals = signals, .timeout = timeout});
  if (!winner.ok()) co_return winner.status();
  if (winner->timed_out()) co_return "timer";
  co_return (winner->child ? absl::StrCat(*winner->child) : winner->signal) + " " + *winner->result;
}

// Signals its first child and cancels its second, and then signals the first once too often.
Task<Result> Boss(Job& job) {
  const std::vector<ChildJob> children = (co_await SpawnFlows(job)).value();
  absl::Status sent = co_await job.SendSignal(children[0].id, "go", "from the boss");
  sent.Update(co_await job.CancelChild(children[1]));
  if (!sent.ok()) co_return sent;
  const Result first = co_await job.Join(children[0]);
  const Result second = co_await job.Join(children[1]);
  const absl::Status late = co_await job.SendSignal(children[0].id, "go", "");
  co_return absl::StrCat(first.value(), "\n", second.status().message(), "\n", late.message());
}

// Its payload is a number of rounds. Each adds a signal's payload to the actor's state.
Task<Result> Rounds(Job& job) {
  const int left = std::stoi(std::string(job.payload()));
  if (left == 0) co_return std::string(job.state());
  const absl::Status slept = co_await job.SleepUntil("past", absl::UnixEpoch());
  if (!slept.ok()) co_return slept;
  const Result word = co_await job.Receive("word");
  const auto append = [&] { return std::string(job.state()) + word.value(); };
  job.SetState((co_await job.Step("append", append)).value());
  co_return co_await job.Restart(std::to_string(left - 1));
}

}  // namespace

GYRE_PLUGIN({"flow", Flow}, {"fan-out", FanOut}, {"race", Race}, {"boss", Boss},
            {"rounds", Rounds});
