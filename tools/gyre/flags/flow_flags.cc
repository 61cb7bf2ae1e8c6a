// The flags and help of `gyre limit`, `gyre group`, `gyre kind`, `gyre pause` and `gyre resume`.

#include "tools/gyre/commands/flow_commands.h"
#include "tools/gyre/flags/families.h"

namespace gyre {
namespace {

constexpr char kLimitFooter[] =
    R"(A limit holds over all kernels and nodes. PERIOD is s, m, h, d or a duration.

Examples:
  gyre limit set smtp --kind mail,digest --concurrency 10
  gyre limit set api --kind webhook --each-group --rate 100/15m --burst 5)";

constexpr char kPauseFooter[] =
    R"(Without --kind and --group it pauses every job in the cluster. Running jobs finish, and new ones
are still accepted. A pause survives restarts, until `gyre resume` with the same flags.)";

void AddLimit(const Subcommand& gyre) {
  auto& limit = gyre.New<LimitFlags>();
  const Subcommand family =
      gyre.AddFamily("limit", "Limit how many jobs run, or how fast they start");

  const Subcommand set = family.AddClient("set", "Add a limit, or replace the one of that name");
  set.Require("NAME", limit.name, "The limit's name");
  set.Option("--kind", "K[,K...]", limit.kinds, "The kinds whose jobs it counts together")
      .Required();
  set.Option("--group", "G", limit.group, "Only this group's jobs; '' for those that have none");
  set.Switch("--each-group", limit.each_group, "Give each group the whole limit")
      .Excludes("--group");
  set.Option("--concurrency", "N", limit.concurrency, "How many attempts may run at once");
  set.Option("--rate", "N/PERIOD", limit.rate, "How fast attempts may start, such as 20/s");
  set.Option("--burst", "N", limit.burst, "How many may start at once after a lull; default: 1");
  set.Footer(kLimitFooter);
  set.OnRun([&](const ClientOptions& client) { return SetLimitCommand(client, limit); });

  family.AddClient("list", "List the limits, and what each is doing").OnRun(ListLimitsCommand);

  const Subcommand remove = family.AddClient("remove", "Remove a limit, and release what it held");
  remove.Require("NAME", limit.name, "The limit's name");
  remove.OnRun([&](const ClientOptions& client) { return RemoveLimitCommand(client, limit.name); });
}

void AddGroup(const Subcommand& gyre) {
  auto& group = gyre.New<std::string>();
  auto& weight = gyre.New<std::string>();
  const Subcommand family = gyre.AddFamily("group", "Weigh the groups that take turns");

  const Subcommand set = family.AddClient("set", "Set a group's share of the slots");
  set.Require("GROUP", group, "The group; '' for the jobs that have none");
  set.Option("--weight", "N", weight, "From 1, which every group starts with, to 1000").Required();
  set.OnRun([&](const ClientOptions& client) { return SetGroupCommand(client, group, weight); });

  family.AddClient("list", "List the groups whose weight is not 1").OnRun(ListGroupsCommand);
}

void AddKind(const Subcommand& gyre) {
  auto& kind = gyre.New<KindFlags>();
  const Subcommand family = gyre.AddFamily("kind", "Change a kind's retries and timeout, live");

  const Subcommand set = family.AddClient("set", "Set defaults that win over the config file's");
  set.Require("KIND", kind.kind, "The kind");
  set.Option("--max-attempts", "N", kind.max_attempts, "How often to try a job, or unlimited");
  set.Option("--backoff", "DURATION", kind.backoff, "The wait after the first failed attempt");
  set.Option("--max-backoff", "DURATION", kind.max_backoff, "The longest wait between attempts");
  set.Option("--timeout", "DURATION", kind.timeout, "The most that one attempt may take");
  set.Option("--max-crashes", "N", kind.max_crashes,
             "How many workers or kernels a job may take down before it fails");
  set.Switch("--clear", kind.clear, "First forget all that was set for the kind");
  set.OnRun([&](const ClientOptions& client) { return SetKindCommand(client, kind); });

  family.AddClient("list", "List what has been set for each kind").OnRun(ListKindsCommand);
}

void AddPauseAndResume(const Subcommand& gyre) {
  auto& selection = gyre.New<SelectionFlags>();
  const Subcommand pause = gyre.AddClient("pause", "Keep jobs from starting");
  const Subcommand resume =
      gyre.AddClient("resume", "End the pause or snooze that has these flags");
  for (const Subcommand& command : {pause, resume}) {
    command.Option("--kind", "K", selection.kind, "Only jobs of this kind").NotEmpty();
    command.Option("--group", "G", selection.group,
                   "Only this group's jobs; '' for those that have none");
  }
  pause.OnRun([&](const ClientOptions& client) { return PauseCommand(client, selection); });
  resume.OnRun([&](const ClientOptions& client) { return ResumeCommand(client, selection); });

  const Subcommand list = pause.AddClient("list", "List the pauses and snoozes, and pause nothing");
  list.OnRun([pause](const ClientOptions& client) {
    if (!pause.Given("--kind") && !pause.Given("--group")) return ListHoldsCommand(client);
    return absl::InvalidArgumentError("`gyre pause list` takes neither --kind nor --group");
  });
  // Set last, or `list` would inherit it.
  pause.Footer(kPauseFooter);
}

}  // namespace

void AddFlowCommands(const Subcommand& gyre) {
  AddLimit(gyre);
  AddGroup(gyre);
  AddKind(gyre);
  AddPauseAndResume(gyre);
}

}  // namespace gyre
