// The flags and help of `gyre submit` and `gyre schedule`.

#include "absl/strings/str_cat.h"
#include "tools/gyre/flags/families.h"

namespace gyre {
namespace {

constexpr uint64_t kMaxDueTimes = 1'000'000;

constexpr char kSubmitFooter[] =
    R"(A job file holds one JSON object a line, and is checked whole before any of it is sent:
  {"kind":"counter","key":"acct-7","payload":"5","idempotency_key":"x1"}

Examples:
  gyre submit echo hello --wait
  gyre submit gzip - --wait <report.txt >report.txt.gz
  gyre submit --file jobs.jsonl --wait --json)";

// What the jobs of a schedule can have too.
void AddCommonJobFlags(const Subcommand& command, JobFlags& job) {
  command.Option("PAYLOAD", "", job.payload, "The handler's input; - reads stdin");
  command.Option("--key", "K", job.key, "Run in order with this key's other jobs");
  command.Option("--group", "G", job.group, "The tenant; groups take turns");
  command.Option("--expire-after", "DURATION", job.expire_after,
                 "Fail it if it has not started by then");
}

absl::Status CheckOnlyFile(const Subcommand& command) {
  for (const char* name :
       {"KIND", "--key", "--group", "--expire-after", "--idempotency-key", "--delay", "--at",
        "--debounce", "--priority", "--max-attempts", "--timeout", "--metadata"}) {
    if (!command.Given(name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--file excludes ", name, "; each line of the file has its own"));
  }
  return absl::OkStatus();
}

void AddCronAndZone(const Subcommand& command, ScheduleOptions& schedule) {
  command.Require("CRON", schedule.cron, "Five fields in quotes, or a form like @daily");
  command.Option("--zone", "Z", schedule.zone,
                 "An IANA time zone, such as Europe/Berlin; default: UTC");
}

}  // namespace

void AddSubmit(const Subcommand& gyre) {
  auto& job = gyre.New<JobFlags>();
  auto& file = gyre.New<std::string>();
  auto& wait = gyre.New<bool>();
  const Subcommand submit = gyre.AddClient("submit", "Submit a job, or a file of them");
  submit.Option("KIND", "", job.kind, "The kind of handler");
  AddCommonJobFlags(submit, job);
  submit.Option("--idempotency-key", "K", job.idempotency_key,
                "Return the earlier job that has this one, if any");
  submit.Option("--delay", "DURATION", job.delay, "Run it this much later");
  submit.Option("--at", "TIME", job.at, "Run it at this RFC 3339 time").Excludes("--delay");
  const Flag debounce = submit.Option("--debounce", "KEY", job.debounce,
                                      "Merge it into the unstarted job that has this one, if any");
  submit.Option("--window", "DURATION", job.window, "Run it this long after the last submission")
      .Needs("--debounce");
  debounce.Needs("--window");
  submit.Option("--max-wait", "DURATION", job.max_wait, "But at most this long after the first")
      .Needs("--debounce");
  submit.Option("--priority", "N", job.priority, "From -100 to 100; the highest runs first");
  submit.Option("--max-attempts", "N", job.max_attempts, "How often to try it, or unlimited");
  submit.Option("--timeout", "DURATION", job.timeout, "The most that one attempt may take");
  submit.Option("--metadata", "NAME=VALUE", job.metadata,
                "For the handler and its follow-ups; may be repeated");
  submit.Option("--file", "JOBS.jsonl", file, "Submit a job file; - reads stdin");
  submit.Switch("--wait", wait, "Wait for the outcome, and print it");
  submit.Footer(kSubmitFooter);
  submit.OnRun([&, submit](const ClientOptions& client) {
    if (!submit.Given("--file")) {
      if (submit.Given("KIND")) return SubmitCommand(client, job, wait);
      return absl::InvalidArgumentError("give a KIND or --file; see `gyre submit --help`");
    }
    if (absl::Status alone = CheckOnlyFile(submit); !alone.ok()) return alone;
    return SubmitFileCommand(client, file, wait);
  });
}

void AddSchedule(const Subcommand& gyre) {
  auto& schedule = gyre.New<ScheduleOptions>();
  auto& job = gyre.New<JobFlags>();
  const Subcommand family = gyre.AddFamily("schedule", "Submit jobs by the clock");

  const Subcommand add = family.AddClient("add", "Add a schedule, or replace the one of that name");
  add.Require("NAME", schedule.name, "The schedule's name");
  AddCronAndZone(add, schedule);
  add.Require("KIND", job.kind, "The kind of handler");
  AddCommonJobFlags(add, job);
  add.Option("--overlap", "allow|skip", schedule.overlap,
             "What to do at a due time while its last job is unfinished")
      .ShowDefault();
  add.OnRun([&](const ClientOptions& client) { return AddScheduleCommand(client, schedule, job); });

  family.AddClient("list", "List the schedules").OnRun(ListSchedulesCommand);

  const Subcommand remove = family.AddClient("remove", "Remove a schedule");
  remove.Require("NAME", schedule.name, "The schedule's name");
  remove.OnRun(
      [&](const ClientOptions& client) { return RemoveScheduleCommand(client, schedule.name); });

  const Subcommand next =
      family.AddLocal("next", "Print when an expression is due; needs no server");
  AddCronAndZone(next, schedule);
  next.Option("--from", "TIME", schedule.from, "Start after this RFC 3339 time; default: now");
  next.Option("--count", "N", schedule.count, "How many times to print")
      .Between(1, kMaxDueTimes)
      .ShowDefault();
  next.OnRun([&](const ClientOptions& client) { return NextTimesCommand(client, schedule); });
}

}  // namespace gyre
