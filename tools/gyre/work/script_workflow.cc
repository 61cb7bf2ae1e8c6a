#include "tools/gyre/work/script_workflow.h"

#include <set>
#include <string>
#include <utility>

#include "kernel/offload.h"
#include "services/protocol/times.h"
#include "services/replay/failures.h"
#include "services/sdk/internal/errors.h"
#include "tools/gyre/work/process_tree.h"
#include "tools/gyre/work/script_terms.h"

namespace gyre {
namespace {

using internal::ScriptReply;
using internal::ScriptRequest;

int ExitStatusOf(const absl::Status& error) {
  if (IsCancellation(error)) return kExitCancellation;
  return IsReceiveTimeout(error) ? kExitReceiveTimeout : kExitFailedForGood;
}

Result ResultOf(ScriptRequest::StepEnd& end) {
  if (end.has_passing_error()) return absl::UnknownError(end.passing_error());
  if (end.has_permanent_error()) return Permanent(end.permanent_error());
  return std::move(*end.mutable_value());
}

}  // namespace

ScriptWorkflow::ScriptWorkflow(Loop& loop, Link& link, CommandNotes& notes,
                               const v1::Assignment& assignment, JobFiles files, size_t max_bytes,
                               pid_t script, std::function<void()> on_ending)
    : loop_(loop),
      link_(link),
      notes_(notes),
      lease_(assignment.lease()),
      files_(std::move(files)),
      max_bytes_(max_bytes),
      script_(script),
      on_ending_(std::move(on_ending)),
      workflow_(loop, *this,
                {.job_id = lease_.job(),
                 .history = assignment.history(),
                 .max_bytes = max_bytes,
                 .declarations = "--was, --added or `gyre dropped`"}) {
  // Found now, or else the first step would run before anything had been asked of the server.
  if (!link_.server_keeps_histories()) {
    workflow_.End(replay::FailureOf(absl::UnimplementedError(kServerKeepsNoHistories)));
  }
}

void ScriptWorkflow::Serve(Fd connection, pid_t process) {
  const auto client = clients_.emplace(clients_.end(), loop_, process);
  if (!client->channel.stream().Open(std::move(connection)).ok()) return OnGone(client);
  client->channel.Start<ScriptRequest>(
      [this, client](ScriptRequest request) { OnRequest(*client, std::move(request)); },
      [this, client](const absl::Status&) { OnGone(client); });
}

void ScriptWorkflow::OnResult(v1::OperationResult result) {
  auto waiting = unanswered_.extract(result.number());
  if (!waiting.empty()) waiting.mapped()(std::move(result));
}

void ScriptWorkflow::Freeze() { workflow_.End(HandBackOutcome()); }

std::optional<v1::Outcome> ScriptWorkflow::Close() {
  clients_.clear();
  return workflow_.Finish(absl::OkStatus());
}

void ScriptWorkflow::Explain(int exit_status, v1::Outcome& failure) {
  const auto error = errors_.find(exit_status);
  const v1::Outcome outcome =
      *workflow_.Finish(error != errors_.end() ? error->second : absl::UnknownError(""));
  if (!outcome.has_failure()) {
    failure = outcome;
    return;
  }
  // The script's own words stay.
  v1::Failure added = outcome.failure();
  added.clear_error();
  failure.mutable_failure()->MergeFrom(added);
  if (added.permanent()) failure.mutable_failure()->clear_snooze();
}

void ScriptWorkflow::OnRequest(Client& client, ScriptRequest request) {
  if (client.answer.valid()) return client.end_step(ResultOf(*request.mutable_step_end()));
  client.answer = Answer(client, std::move(request));
  client.answer.Start(loop_);
}

void ScriptWorkflow::OnGone(std::list<Client>::iterator client) {
  // As with a crash, nobody knows what the step did. It costs the step none of its own tries.
  if (client->end_step.pending()) {
    workflow_.End(
        replay::FailureOf(absl::AbortedError("`gyre step` was killed while its step ran")));
  }
  clients_.erase(client);
}

Task<> ScriptWorkflow::Answer(Client& client, ScriptRequest request) {
  Result result = co_await Perform(client, request);
  ScriptReply reply;
  if (result.ok()) {
    reply.set_text(*std::move(result));
  } else {
    reply.set_exit_status(ExitStatusOf(result.status()));
    reply.set_text(std::string(result.status().message()));
    errors_[reply.exit_status()] = result.status();
  }
  client.channel.Send(reply).IgnoreError();
}

Task<Result> ScriptWorkflow::Perform(Client& client, const ScriptRequest& request) {
  if (request.has_progress()) {
    const ScriptRequest::Progress& progress = request.progress();
    notes_.SetProgress(progress.done(), progress.total(), progress.note());
    co_return "";
  }
  const EntryOptions options = {.was = request.was(), .added = request.added()};
  if (request.has_step()) {
    const StepOptions step = {
        .max_attempts = request.step().max_attempts(), .was = options.was, .added = options.added};
    co_return co_await workflow_.Step(request.name(), RunStepIn(client), step);
  }
  if (request.has_receive()) {
    const absl::Duration timeout = request.receive().has_timeout()
                                       ? ToDuration(request.receive().timeout())
                                       : absl::InfiniteDuration();
    co_return co_await workflow_.Receive(request.name(), timeout, options);
  }
  if (request.has_sleep()) {
    const absl::Status slept =
        co_await workflow_.SleepFor(request.name(), ToDuration(request.sleep()), options);
    if (!slept.ok()) co_return slept;
  } else if (request.has_dropped()) {
    workflow_.Dropped(request.name());
  } else {
    workflow_.End(replay::FailureOf(
        absl::UnimplementedError("`gyre work` is older than the script's `gyre`; restart it")));
    co_await std::suspend_always();
  }
  co_return std::string();
}

Task<Result> ScriptWorkflow::RunStepIn(Client& client) {
  Future<Result> ended;
  client.end_step = ended.resolver();
  ScriptReply reply;
  reply.mutable_run_step()->set_step_id(workflow_.step_id());
  reply.mutable_run_step()->set_max_bytes(max_bytes_);
  client.channel.Send(reply).IgnoreError();
  Result result = co_await ended;
  if (result.ok() || IsPermanent(result.status())) co_return result;
  // With copies, since this task ends at once if the step's process goes.
  const auto read = [files = files_, error = std::string(result.status().message())] {
    return files.SnoozeOr(error);
  };
  co_return co_await Offload(read);
}

Task<v1::OperationResult> ScriptWorkflow::Operate(v1::Operation operation) {
  *operation.mutable_lease() = lease_;
  operation.set_number(operations_made_++);
  Future<absl::StatusOr<v1::OperationResult>> answered;
  unanswered_[operation.number()] = answered.resolver();
  link_.Operate(std::move(operation));
  absl::StatusOr<v1::OperationResult> result = co_await answered;
  // The resolver outlives this task, so there is no error.
  co_return *std::move(result);
}

bool ScriptWorkflow::MayBeWorking() const {
  std::set<pid_t> waiting;
  for (const Client& client : clients_) {
    if (client.answer.valid() && !client.answer.done()) waiting.insert(client.process);
  }
  return !OnlyWaitsFor(script_, waiting);
}

}  // namespace gyre
