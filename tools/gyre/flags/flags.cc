#include "tools/gyre/flags/flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/duration.h"
#include "services/common/job_id.h"
#include "services/common/text.h"
#include "services/common/version.h"
#include "services/json/json_writer.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/flags/tls_flags.h"
#include "tools/gyre/top/top_command.h"
#include "tools/gyre/work/script_commands.h"
#include "tools/gyre/work/work_command.h"

namespace gyre {
namespace {

constexpr uint64_t kMaxDueTimes = 1'000'000;
constexpr uint64_t kMaxBenchJobs = 100'000'000;

constexpr char kSubmitFooter[] =
    R"(A job file holds one JSON object a line, and is checked whole before any of it is sent:
  {"kind":"counter","key":"acct-7","payload":"5","idempotency_key":"x1"}

Examples:
  gyre submit echo hello --wait
  gyre submit gzip - --wait <report.txt >report.txt.gz
  gyre submit --file jobs.jsonl --wait --json)";

constexpr char kSignalFooter[] =
    R"(With --kind and --key, leave out the ID. The signal is kept until the job receives it.

Examples:
  gyre signal 06656c4f3a1e2b9d approval yes
  gyre signal --kind order --key o-17 approval - <answer.json)";

constexpr char kWorkFooter[] =
    R"(After the flags comes -- COMMAND [ARGS...]. It is run once for each job, with no shell. It gets
the payload on stdin, and GYRE_JOB_ID, GYRE_KEY, GYRE_ATTEMPT, GYRE_METADATA and
GYRE_STATE_FILE in its environment. Its stdout is the result. Exit status 0 succeeds, 65
fails for good and any other is retried; the end of its stderr is the error.

Example:
  gyre work shout --concurrency 4 -- tr a-z A-Z)";

constexpr char kStepFooter[] =
    R"(After the flags comes -- COMMAND [ARGS...]. Its stdout is recorded and printed; in a later attempt
it is printed without running the command. GYRE_STEP_ID is the same in every try. If the command
exits with 65, or uses up --max-attempts, the step has failed for good. After any other failure
the script is ended, and its next attempt tries the step again.

Exit status: 0 done; 65 the step has failed for good; 113 the job is being cancelled.

Example:
  receipt=$(gyre step charge -- ./charge-card "$order"))";

constexpr char kSleepFooter[] =
    R"(The script may be ended meanwhile, and run again from its start.

Exit status: 0 the time has passed; 113 the job is being cancelled.)";

constexpr char kReceiveFooter[] =
    R"(It prints the signal's payload. The script may be ended meanwhile, and run again from its start.

Exit status: 0 a signal came; 112 none came in time; 113 the job is being cancelled.)";

// CLI11 would apply the variable through the subcommands that were not chosen, over the flag.
std::string DefaultServer() {
  const char* const variable = std::getenv("GYRE_SERVER");
  return variable != nullptr && *variable != '\0' ? variable : "127.0.0.1:7420";
}

// CLI11 alone would read 010 as eight, and word its refusal in terms of C++ types.
CLI::Validator Between(uint64_t least, uint64_t most) {
  const auto check = [least, most](std::string& text) {
    uint64_t number = 0;
    if (!absl::SimpleAtoi(text, &number) || number < least || number > most) {
      return absl::StrCat(Quoted(text), " is not a number from ", least, " to ", most);
    }
    text = absl::StrCat(number);
    return std::string();
  };
  return {check, ""};
}

// A shell variable that was never set must not, for one, widen what `cancel` acts on.
std::string NotEmpty(const std::string& text) { return text.empty() ? "is empty" : ""; }

// Adds subcommands. It owns what their flags are read into, and their callbacks own it.
class Commands : public std::enable_shared_from_this<Commands> {
 public:
  Commands(CLI::App& app, absl::Status& outcome) : app_(app), outcome_(outcome) {}

  void AddSubmit() {
    CLI::App& command = AddClient("submit", "Submit a job, or a file of them",
                                  [this] { return RunSubmit(*app_.get_subcommand("submit")); });
    command.add_option("KIND", job_.kind, "The kind of handler")->type_name("");
    AddPayloadAndKey(command);
    command
        .add_option("--idempotency-key", job_.idempotency_key,
                    "Return the earlier job that has this one, if any")
        ->type_name("K");
    CLI::Option* delay =
        Maybe(command, "--delay", "DURATION", job_.delay, "Run it this much later");
    Maybe(command, "--at", "TIME", job_.at, "Run it at this RFC 3339 time")->excludes(delay);
    Maybe(command, "--priority", "N", job_.priority, "From -100 to 100; the highest runs first");
    Maybe(command, "--max-attempts", "N", job_.max_attempts, "How often to try it, or unlimited");
    Maybe(command, "--timeout", "DURATION", job_.timeout, "The most that one attempt may take");
    command
        .add_option("--metadata", job_.metadata,
                    "For the handler and its follow-ups; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    command.add_option("--file", file_, "Submit a job file; - reads stdin")
        ->type_name("JOBS.jsonl");
    command.add_flag("--wait", wait_, "Wait for the outcome, and print it");
    command.footer(kSubmitFooter);
  }

  void AddReads() {
    CLI::App& get = AddClient("get", "Show a job", [this] { return GetCommand(client_, id_); });
    Require(get, "ID", id_, "The id that `gyre submit` printed");

    CLI::App& wait = AddClient("wait", "Wait for jobs, and print a line for each",
                               [this] { return WaitCommand(client_, ids_); });
    Require(wait, "ID", ids_, "The ids that `gyre submit` printed");

    CLI::App& state = AddClient("state", "Print an actor's state",
                                [this] { return StateCommand(client_, kind_, key_); });
    CLI::App& watch = AddClient("watch", "Print an actor's state, and then its events",
                                [this] { return WatchCommand(client_, kind_, key_); });
    for (CLI::App* command : {&state, &watch}) {
      Require(*command, "KIND", kind_, "The actor's kind");
      Require(*command, "KEY", key_, "The actor's key");
    }
  }

  void AddFiltered() {
    CLI::App& list = AddClient("list", "List jobs, oldest first",
                               [this] { return ListCommand(client_, filter_, limit_, partial_); });
    AddFilter(list);
    list.add_option("--limit", limit_, "The most jobs to list; 0 lists them all")
        ->type_name("N")
        ->transform(Between(0, UINT64_MAX))
        ->capture_default_str();
    list.add_flag("--partial", partial_,
                  "Go on without a kernel that is blocked, as on a terminal");

    CLI::App& cancel = AddClient("cancel", "End unfinished jobs, running ones too",
                                 [this] { return CancelCommand(client_, ids_, filter_, force_); });
    CLI::App& retry = AddClient("retry", "Run failed, cancelled or retrying jobs again now",
                                [this] { return RetryCommand(client_, ids_, filter_); });
    for (CLI::App* command : {&cancel, &retry}) {
      command->add_option("ID", ids_, "The jobs, unless a filter names them")->type_name("");
      AddFilter(*command);
    }
    cancel.add_flag("--force", force_, "End workflows at once, before they undo their work");
  }

  void AddSignal() {
    CLI::App& command = AddClient("signal", "Send a signal to a job",
                                  [this] { return RunSignal(*app_.get_subcommand("signal")); });
    command.add_option("ID", signal_.id, "The job's id")->type_name("");
    command.add_option("NAME", signal_.name, "The name that the job receives it by")->type_name("");
    command.add_option("PAYLOAD", signal_.payload, "What the job gets; - reads stdin")
        ->type_name("");
    CLI::Option* kind = command.add_option("--kind", signal_.kind, "An actor's kind");
    CLI::Option* key =
        command.add_option("--key", signal_.key, "Send it to the job that has this actor's turn");
    kind->type_name("KIND")->check(NotEmpty)->needs(key);
    key->type_name("KEY")->check(NotEmpty)->needs(kind);
    command
        .add_option("--idempotency-key", signal_.idempotency_key,
                    "The job takes only one signal that has this")
        ->type_name("K")
        ->check(NotEmpty);
    command.footer(kSignalFooter);
  }

  void AddHistory() {
    CLI::App& history = AddClient("history", "List a job's steps, waits and children",
                                  [this] { return HistoryCommand(client_, id_); });
    CLI::App& tree = AddClient("tree", "Show a job and all that descend from it",
                               [this] { return TreeCommand(client_, id_); });
    CLI::App& rewind =
        AddClient("rewind", "Have a job forget an entry and all later ones, and run on",
                  [this] { return RewindCommand(client_, id_, to_, position_); });
    for (CLI::App* command : {&history, &tree, &rewind}) {
      Require(*command, "ID", id_, "The job's id");
    }
    rewind.add_option("--to", to_, "The entry's name, or else its kind; of several, the latest")
        ->type_name("NAME")
        ->check(NotEmpty);
    rewind.add_option("--position", position_, "The entry's position, as `gyre history` shows it")
        ->type_name("N")
        ->transform(Between(0, UINT32_MAX))
        ->excludes("--to");
  }

  void AddSchedule() {
    CLI::App* group =
        AddClient("schedule", "Submit jobs by the clock", nullptr).require_subcommand(1);
    CLI::App& add = AddClient(
        "add", "Add a schedule, or replace the one of that name",
        [this] { return AddScheduleCommand(client_, schedule_, job_); }, group);
    Require(add, "NAME", schedule_.name, "The schedule's name");
    AddCronAndZone(add);
    Require(add, "KIND", job_.kind, "The kind of handler");
    AddPayloadAndKey(add);

    AddClient(
        "list", "List the schedules", [this] { return ListSchedulesCommand(client_); }, group);

    CLI::App& remove = AddClient(
        "remove", "Remove a schedule",
        [this] { return RemoveScheduleCommand(client_, schedule_.name); }, group);
    Require(remove, "NAME", schedule_.name, "The schedule's name");

    CLI::App& next = Add(
        "next", "Print when an expression is due; needs no server",
        [this] { return NextTimesCommand(client_, schedule_); }, group);
    AddCronAndZone(next);
    Maybe(next, "--from", "TIME", schedule_.from, "Start after this RFC 3339 time; default: now");
    next.add_option("--count", schedule_.count, "How many times to print")
        ->type_name("N")
        ->transform(Between(1, kMaxDueTimes))
        ->capture_default_str();
  }

  void AddAdmin() {
    AddClient("status", "Show a server's kernels and kinds",
              [this] { return StatusCommand(client_); });
    AddClient("top", "Show a server's loops, kinds and stalls, live",
              [this] { return TopCommand(client_); });
    AddClient("stalls", "List the callbacks that held a loop too long",
              [this] { return StallsCommand(client_); });
    CLI::App& scale = AddClient("scale", "Set the number of kernels",
                                [this] { return ScaleCommand(client_, kernels_); });
    Require(scale, "N", kernels_, "From 1 to 256").transform(Between(1, kPartitionCount));
    CLI::App& reload = AddClient("reload", "Replace the kernels one by one",
                                 [this] { return ReloadCommand(client_, socket_); });
    Maybe(reload, "--socket", "PATH", socket_, "Ask through the server's --reload-socket")
        ->excludes("--server");
    CLI::App& backup = AddClient("backup", "Copy a running server's store",
                                 [this] { return BackupCommand(client_, folder_); });
    Require(backup, "DIR", folder_, "A new or empty folder on the server's machine");
  }

  void AddClock() {
    // CLI11 runs this callback after `advance` too.
    CLI::App& clock = AddClient("clock", "Show or move the clock of a --test-clock server",
                                [this] { return ClockCommand(client_, advance_); });
    CLI::App& advance =
        AddClient("advance", "Move it, and wait until what fell due is queued", nullptr, &clock);
    Require(advance, "DURATION", advance_, "How far, such as 90s or 2d");
  }

  void AddBench() {
    CLI::App& command = Add("bench", "Measure durable jobs a second, and their latency", [this] {
      return BenchCommand({.server = bench_server_, .json = client_.json}, bench_);
    });
    // GYRE_SERVER is not read: a flood of jobs should reach a real server only on request.
    CLI::Option* server =
        command.add_option("--server", bench_server_, "Use this server, not a throwaway one")
            ->type_name("HOST:PORT");
    command.add_option("--jobs", bench_.jobs, "How many jobs to run")
        ->type_name("N")
        ->transform(Between(1, kMaxBenchJobs))
        ->capture_default_str();
    command.add_option("--in-flight", bench_.in_flight, "How many may be unfinished at once")
        ->type_name("N")
        ->transform(Between(1, kMaxBenchJobs))
        ->capture_default_str();
    command.add_option("--kernels", bench_.kernels, "How many the throwaway server runs")
        ->type_name("N")
        ->transform(Between(1, kPartitionCount))
        ->excludes(server);
    command.add_option("--dir", bench_.dir, "A folder on the disk to measure")
        ->type_name("DIR")
        ->capture_default_str();
    AddTlsFlags(command);
  }

  void AddWork(std::vector<std::string> program) {
    work_.command = std::move(program);
    CLI::App& command = AddClient("work", "Run a command for each job of a kind",
                                  [this] { return RunWork(*app_.get_subcommand("work")); });
    Require(command, "KIND", work_.kind, "The kind to handle");
    command.add_option("--concurrency", work_.concurrency, "How many jobs to run at once")
        ->type_name("N")
        ->transform(Between(1, kMaxWorkConcurrency))
        ->capture_default_str();
    command.add_option("--drain", drain_, "How long running jobs get after SIGTERM or Ctrl-C")
        ->type_name("DURATION")
        ->capture_default_str();
    command.allow_extras()->footer(kWorkFooter);
  }

  // These take the command that AddWork was given.
  void AddScriptCommands() {
    CLI::App& step = AddEntry("step", "Inside `gyre work`: run a command once, and keep its output",
                              [this] { return RunStep(*app_.get_subcommand("step")); });
    Maybe(step, "--max-attempts", "N", job_.max_attempts, "How often to try it, or unlimited");
    step.allow_extras()->footer(kStepFooter);

    CLI::App& sleep = AddEntry("sleep", "Inside `gyre work`: wait, without holding a slot",
                               [this] { return SleepCommand(entry_, sleep_); });
    Require(sleep, "DURATION", sleep_, "Such as 30s or 14d");
    sleep.footer(kSleepFooter);

    CLI::App& receive = AddEntry("receive", "Inside `gyre work`: wait for a signal",
                                 [this] { return ReceiveCommand(entry_, job_.timeout); });
    Maybe(receive, "--timeout", "DURATION", job_.timeout, "The longest to wait");
    receive.footer(kReceiveFooter);

    for (CLI::App* command : {&step, &sleep, &receive}) {
      command->add_option("--was", entry_.was, "Its name in earlier versions of the script")
          ->type_name("OLD");
      command->add_flag("--added", entry_.added,
                        "Earlier versions of the script went on without it");
    }
    AddEntry("dropped", "Inside `gyre work`: declare that a step or wait has been removed",
             [this] { return DroppedCommand(entry_); });
  }

  void AddVersion() {
    Add("version", "Print this command's version", [this] {
      return Print(client_.json ? JsonObject().Text("version", kVersion).Line()
                                : "gyre " + std::string(kVersion) + "\n");
    });
  }

 private:
  using Run = std::function<absl::Status()>;

  absl::Status CheckProgramGiven(const CLI::App& command, const char* usage) const {
    const std::vector<std::string> extras = command.remaining();
    if (!work_.command.empty() && extras.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        extras.empty() ? "the command is missing" : Quoted(extras[0]) + " is unexpected",
        "; write `gyre ", usage, " [FLAGS] -- COMMAND [ARGS...]`"));
  }

  absl::Status RunStep(const CLI::App& command) {
    if (absl::Status given = CheckProgramGiven(command, "step NAME"); !given.ok()) return given;
    return StepCommand(entry_, job_.max_attempts, work_.command);
  }

  absl::Status RunWork(const CLI::App& command) {
    if (absl::Status given = CheckProgramGiven(command, "work KIND"); !given.ok()) return given;
    const absl::StatusOr<absl::Duration> drain = ParseDuration(drain_);
    if (!drain.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("--drain: ", drain.status().message()));
    }
    work_.drain = *drain;
    return WorkCommand(client_, work_);
  }

  absl::Status RunSubmit(const CLI::App& command) {
    if (command.count("--file") == 0) {
      if (command.count("KIND") > 0) return SubmitCommand(client_, job_, wait_);
      return absl::InvalidArgumentError("give a KIND or --file; see `gyre submit --help`");
    }
    for (const char* name : {"KIND", "--key", "--idempotency-key", "--delay", "--at", "--priority",
                             "--max-attempts", "--timeout", "--metadata"}) {
      if (command.count(name) == 0) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("--file excludes ", name, "; each line of the file has its own"));
    }
    return SubmitFileCommand(client_, file_, wait_);
  }

  absl::Status RunSignal(const CLI::App& command) {
    const bool to_actor = command.count("--kind") > 0;
    if (command.count(to_actor ? "ID" : "NAME") == 0 ||
        (to_actor && command.count("PAYLOAD") > 0)) {
      return absl::InvalidArgumentError(
          "write `gyre signal ID NAME [PAYLOAD]` or `gyre signal --kind KIND --key KEY NAME "
          "[PAYLOAD]`");
    }
    // Without an id, CLI11 has put each argument one place too early.
    if (to_actor) signal_.payload = std::exchange(signal_.name, std::exchange(signal_.id, ""));
    return SignalCommand(client_, signal_);
  }

  void AddPayloadAndKey(CLI::App& command) {
    command.add_option("PAYLOAD", job_.payload, "The handler's input; - reads stdin")
        ->type_name("");
    command.add_option("--key", job_.key, "Run in order with this key's other jobs")
        ->type_name("K");
  }

  void AddFilter(CLI::App& command) {
    command.add_option("--kind", filter_.kind, "Only jobs of this kind")
        ->type_name("K")
        ->check(NotEmpty);
    command.add_option("--key", filter_.key, "Only jobs with this key")
        ->type_name("K")
        ->check(NotEmpty);
    command
        .add_option("--status", filter_.status,
                    "scheduled, blocked, queued, running, waiting, retrying, succeeded, failed or "
                    "cancelled")
        ->type_name("S")
        ->check(NotEmpty);
  }

  void AddCronAndZone(CLI::App& command) {
    Require(command, "CRON", schedule_.cron, "Five fields in quotes, or a form like @daily");
    command
        .add_option("--zone", schedule_.zone,
                    "An IANA time zone, such as Europe/Berlin; default: UTC")
        ->type_name("Z");
  }

  CLI::App& Add(const char* name, const char* description, Run run, CLI::App* parent = nullptr) {
    CLI::App* command = (parent != nullptr ? *parent : app_).add_subcommand(name, description);
    if (run) {
      command->callback(
          [self = shared_from_this(), run = std::move(run)] { self->outcome_ = run(); });
    }
    command->add_flag("--json", client_.json, "Print one JSON object a line");
    return *command;
  }

  CLI::App& AddClient(const char* name, const char* description, Run run,
                      CLI::App* parent = nullptr) {
    CLI::App& command = Add(name, description, std::move(run), parent);
    command.add_option("--server", client_.server, "Default: GYRE_SERVER, or 127.0.0.1:7420")
        ->type_name("HOST:PORT");
    AddTlsFlags(command);
    return command;
  }

  // Its output is the job's own bytes, so it has no --json.
  CLI::App& AddEntry(const char* name, const char* description, Run run) {
    CLI::App& command = Add(name, description, std::move(run));
    command.remove_option(command.get_option("--json"));
    Require(command, "NAME", entry_.name, "Its name in the job's history");
    return command;
  }

  // Bound to `value` itself, CLI11 would take an empty text for none.
  static CLI::Option* Maybe(CLI::App& command, const char* flag, const char* type,
                            std::optional<std::string>& value, const char* help) {
    const auto set = [&value](const std::string& text) { value = text; };
    return command.add_option_function<std::string>(flag, set, help)->type_name(type);
  }

  template <typename T>
  static CLI::Option& Require(CLI::App& command, const char* name, T& value, const char* help) {
    return *command.add_option(name, value, help)->type_name("")->required();
  }

  CLI::App& app_;
  absl::Status& outcome_;
  ClientOptions client_{.server = DefaultServer()};
  JobFlags job_;
  bool wait_ = false;
  JobFilter filter_;
  uint64_t limit_ = 100;
  bool partial_ = false;
  bool force_ = false;
  SignalFlags signal_;
  std::string to_;
  std::optional<uint32_t> position_;
  ScheduleOptions schedule_;
  std::string folder_;
  std::string advance_ = "0";
  std::optional<std::string> socket_;
  std::string file_;
  std::string id_;
  std::vector<std::string> ids_;
  std::string kind_;
  std::string key_;
  uint32_t kernels_ = 0;
  WorkOptions work_;
  std::string drain_ = "25s";
  EntryFlags entry_;
  std::string sleep_;
  BenchOptions bench_;
  std::string bench_server_;
};

}  // namespace

void AddClientCommands(CLI::App& app, std::vector<std::string> work_command,
                       absl::Status& outcome) {
  const auto commands = std::make_shared<Commands>(app, outcome);
  commands->AddSubmit();
  commands->AddReads();
  commands->AddWork(std::move(work_command));
  commands->AddScriptCommands();
  commands->AddFiltered();
  commands->AddSignal();
  commands->AddHistory();
  commands->AddSchedule();
  commands->AddAdmin();
  commands->AddClock();
  commands->AddBench();
  commands->AddVersion();
}

}  // namespace gyre
