#include "tools/gyre/work/command_attempt.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/future.h"
#include "kernel/offload.h"
#include "services/common/text.h"
#include "services/json/json_writer.h"
#include "services/protocol/times.h"
#include "services/replay/failures.h"
#include "services/sdk/internal/errors.h"
#include "tools/gyre/commands/trace_environment.h"
#include "tools/gyre/work/script_terms.h"

namespace gyre {
namespace {

// What a message may hold beyond the largest payload, less some room for its other fields.
constexpr size_t kSpareBytes = (size_t{16} << 20) - 1024;

std::string Fitted(std::string error) {
  if (!IsUtf8(error)) error = Printable(error);
  // The server keeps the start of an error, and of a command's it is the end that matters.
  if (error.size() > kMaxErrorBytes) error.erase(0, error.size() - kMaxErrorBytes);
  while (!IsUtf8(error)) error.erase(0, 1);
  return error;
}

v1::Outcome Failure(std::string error, bool permanent) {
  v1::Outcome outcome;
  outcome.mutable_failure()->set_error(Fitted(std::move(error)));
  outcome.mutable_failure()->set_permanent(permanent);
  return outcome;
}

std::string AsJson(const google::protobuf::Map<std::string, std::string>& metadata) {
  std::string json = "{";
  for (const auto& [name, value] : std::map(metadata.begin(), metadata.end())) {
    if (json.size() > 1) json += ',';
    AppendJsonString(name, /*ascii=*/false, json);
    json += ':';
    AppendJsonString(value, /*ascii=*/false, json);
  }
  return json + '}';
}

// The trace that started the worker is not that of its jobs.
bool IsOfTrace(std::string_view variable) {
  const std::string_view name = variable.substr(0, variable.find('='));
  return std::ranges::find(kTraceVariables, name, &TraceVariable::name) != kTraceVariables.end();
}

}  // namespace

CommandAttempt::CommandAttempt(Loop& loop, Link& link, NotePacer& pacer, v1::Assignment assignment,
                               std::filesystem::path folder, size_t max_bytes)
    : loop_(loop),
      link_(link),
      assignment_(std::move(assignment)),
      max_bytes_(max_bytes),
      files_(std::move(folder), max_bytes),
      notes_(pacer, link, assignment_.lease()),
      child_(loop, max_bytes) {
  child_.WatchStderr([this](std::string_view bytes) { notes_.TakeStderr(bytes); });
}

Task<absl::StatusOr<v1::Outcome>> CommandAttempt::Run(const std::vector<std::string>& command) {
  if (assignment_.key().find('\0') != std::string::npos) {
    co_return Failure("the key has a NUL byte, which GYRE_KEY cannot hold", /*permanent=*/true);
  }
  if (assignment_.group().find('\0') != std::string::npos) {
    co_return Failure("the group has a NUL byte, which GYRE_GROUP cannot hold", /*permanent=*/true);
  }
  absl::StatusOr<v1::Outcome> outcome = co_await RunInFolder(command);
  (co_await Offload([this] { files_.Remove(); })).IgnoreError();
  if (!outcome.ok()) co_return outcome;
  if (outcome->has_failure()) outcome->mutable_failure()->set_traceback(child_.Traceback());
  notes_.AddTo(*outcome);
  // The result matters more than the last lines.
  if (outcome->ByteSizeLong() > max_bytes_ + kSpareBytes) outcome->clear_notes();
  co_return outcome;
}

void CommandAttempt::Stop() {
  stopped_ = true;
  if (workflow_ != nullptr) workflow_->Freeze();
  child_.Stop();
}

void CommandAttempt::Serve(Fd connection, pid_t process) {
  if (workflow_ == nullptr) {
    // SIGTERM would run a script's traps, which would take a mere wait for the end of the job.
    const auto kill = [this] {
      if (!stopped_) child_.Kill();
    };
    workflow_ = std::make_unique<ScriptWorkflow>(loop_, link_, notes_, assignment_, files_,
                                                 max_bytes_, child_.pid(), kill);
    if (stopped_) workflow_->Freeze();
  }
  workflow_->Serve(std::move(connection), process);
}

void CommandAttempt::OnResult(v1::OperationResult result) {
  if (workflow_ != nullptr) workflow_->OnResult(std::move(result));
}

Task<absl::StatusOr<v1::Outcome>> CommandAttempt::RunInFolder(
    const std::vector<std::string>& command) {
  const absl::Status created =
      co_await Offload([this] { return files_.Create(assignment_.state()); });
  if (!created.ok()) co_return created;
  if (stopped_) co_return HandBackOutcome();

  Future<absl::Status> ended;
  const absl::Status started = child_.Start(
      {.argv = command, .env = Environment()}, std::move(*assignment_.mutable_payload()),
      [resolve = ended.resolver()]() mutable { resolve(absl::OkStatus()); });
  if (!started.ok()) co_return started;
  session_ = child_.pid();
  (co_await ended).IgnoreError();
  session_ = 0;
  co_return co_await Conclude();
}

Task<absl::StatusOr<v1::Outcome>> CommandAttempt::Conclude() {
  std::optional<v1::Outcome> decided;
  if (workflow_ != nullptr) decided = workflow_->Close();
  if (stopped_) co_return HandBackOutcome();
  if (decided.has_value()) {
    if (!decided->has_failure() || decided->failure().mismatch()) co_return *std::move(decided);
    co_return co_await Offload([this, &decided] { return WithRetryAfter(*decided); });
  }
  if (child_.wrote_too_much()) {
    co_return Failure(absl::StrCat("the result is over the limit of ", max_bytes_,
                                   " bytes; the server's --max-payload raises it"),
                      /*permanent=*/true);
  }
  absl::StatusOr<v1::Outcome> outcome =
      co_await Offload([this] { return child_.exit().ok() ? Succeeded() : Failed(); });
  if (outcome.ok() && workflow_ != nullptr && !child_.exit().ok()) {
    workflow_->Explain(child_.exit().code, *outcome);
  }
  co_return outcome;
}

std::vector<std::string> CommandAttempt::Environment() const {
  std::vector<std::string> variables = files_.Variables();
  variables.push_back("GYRE_JOB_ID=" + assignment_.lease().job());
  variables.push_back("GYRE_KEY=" + assignment_.key());
  variables.push_back("GYRE_GROUP=" + assignment_.group());
  variables.push_back(absl::StrCat("GYRE_ATTEMPT=", assignment_.attempt()));
  variables.push_back("GYRE_METADATA=" + AsJson(assignment_.metadata()));
  for (const TraceVariable& variable : kTraceVariables) {
    const auto value = assignment_.metadata().find(variable.in_metadata);
    if (value == assignment_.metadata().end() || value->second.find('\0') != std::string::npos)
      continue;
    variables.push_back(absl::StrCat(variable.name, "=", value->second));
  }
  const size_t ours = variables.size();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    const auto same_name = [name](const std::string& set) { return set.starts_with(name); };
    if (std::none_of(variables.begin(), variables.begin() + ours, same_name) &&
        !IsOfTrace(variable)) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

v1::Outcome CommandAttempt::Succeeded() {
  v1::Outcome outcome;
  outcome.mutable_success()->set_result(child_.TakeOutput());
  const absl::Status read = files_.ReadEffects(assignment_.state(), *outcome.mutable_success());
  if (!read.ok()) return Failure(std::string(read.message()), /*permanent=*/true);
  if (const size_t limit = max_bytes_ + kSpareBytes; outcome.ByteSizeLong() > limit) {
    return Failure(absl::StrCat("the result, state, follow-ups and events are together over the ",
                                "limit of ", limit, " bytes"),
                   /*permanent=*/true);
  }
  return outcome;
}

v1::Outcome CommandAttempt::Failed() const {
  if (child_.exit().code == kExitFailedForGood) return Failure(child_.Error(), /*permanent=*/true);
  const absl::Status error = files_.SnoozeOr(child_.Error());
  if (!ScopeOfSnooze(error).has_value()) {
    return WithRetryAfter(Failure(std::string(error.message()), /*permanent=*/false));
  }
  v1::Outcome outcome = replay::FailureOf(error);
  // Its exit status may yet turn out to be a workflow's permanent error.
  outcome.mutable_failure()->set_error(Fitted(child_.Error()));
  return outcome;
}

v1::Outcome CommandAttempt::WithRetryAfter(v1::Outcome outcome) const {
  if (outcome.failure().permanent() || IsSnooze(outcome)) return outcome;
  v1::Failure& failure = *outcome.mutable_failure();
  const absl::StatusOr<std::optional<absl::Duration>> asked = files_.ReadRetryAfter();
  if (!asked.ok()) {
    failure.set_error(Fitted(absl::StrCat(failure.error(), "\n", asked.status().message())));
  } else if (asked->has_value()) {
    SetDuration(*failure.mutable_retry_after(), **asked);
  }
  return outcome;
}

}  // namespace gyre
