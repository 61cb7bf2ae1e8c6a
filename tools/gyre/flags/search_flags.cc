// The flags and help of the commands that take a filter of jobs, and of `gyre actors`.

#include <functional>
#include <string_view>

#include "tools/gyre/commands/search_commands.h"
#include "tools/gyre/flags/families.h"

namespace gyre {
namespace {

constexpr char kListFooter[] =
    R"(Example, for what has failed for one tenant in the last ten minutes:
  gyre list --group acme --status failed --finished-since 10m --newest)";

constexpr char kErrorsFooter[] =
    R"(A cause is an error with # in place of its ids and numbers. Each line has a count, a kind, the time
and the id of the latest of those jobs, and the cause. It counts failed jobs, unless --status says
otherwise.

Examples:
  gyre errors --finished-since 1h
  gyre retry --kind mail --status failed --cause 'timed out after #')";

// The result gives the filter's flags once they have been parsed.
std::function<FilterFlags()> AddFilter(const Subcommand& command) {
  auto& texts = command.New(std::vector<std::vector<std::string>>(FilterFields().size()));
  for (size_t i = 0; i < texts.size(); ++i) {
    const FilterField& field = FilterFields()[i];
    const Flag flag = command.Option(field.flag, field.type, texts[i], field.help).NotEmpty();
    if (std::string_view(field.parameter) != "metadata") flag.AtMostOnce();
  }
  return [&texts] {
    FilterFlags flags;
    for (size_t i = 0; i < texts.size(); ++i) {
      for (const std::string& text : texts[i]) flags.emplace_back(&FilterFields()[i], text);
    }
    return flags;
  };
}

void AddLimitFlag(const Subcommand& command, uint64_t& limit) {
  command.Option("--limit", "N", limit, "The most to list; 0 lists them all")
      .Between(0, UINT64_MAX)
      .ShowDefault();
}

void AddList(const Subcommand& gyre) {
  auto& flags = gyre.New<ListFlags>();
  const Subcommand list = gyre.AddClient("list", "List jobs, oldest first");
  list.Footer(kListFooter);
  const auto filter = AddFilter(list);
  list.Switch("--newest", flags.newest, "Newest first; with --status failed, the last to fail");
  AddLimitFlag(list, flags.limit);
  list.Switch("--partial", flags.partial,
              "Go on without a kernel that is blocked, as on a terminal");
  list.OnRun([&flags, filter](const ClientOptions& client) {
    return ListCommand(client, filter(), flags);
  });
}

void AddErrors(const Subcommand& gyre) {
  const Subcommand errors = gyre.AddClient("errors", "Count failures by kind and cause");
  errors.Footer(kErrorsFooter);
  errors.OnRun([filter = AddFilter(errors)](const ClientOptions& client) {
    return ErrorsCommand(client, filter());
  });
}

void AddActors(const Subcommand& gyre) {
  auto& kind = gyre.New<std::string>();
  auto& prefix = gyre.New<std::string>();
  auto& limit = gyre.New<uint64_t>(100);
  const Subcommand actors = gyre.AddClient("actors", "List the actors that have state or jobs");
  actors.Option("--kind", "K", kind, "Only actors of this kind").NotEmpty();
  actors.Option("--prefix", "P", prefix, "Only actors whose keys start with this");
  AddLimitFlag(actors, limit);
  actors.OnRun(
      [&](const ClientOptions& client) { return ActorsCommand(client, kind, prefix, limit); });
}

void AddChange(const Subcommand& command, ChangeFlags& flags,
               absl::Status (*run)(const ClientOptions&, const FilterFlags&, const ChangeFlags&)) {
  command.Option("ID", "", flags.ids, "The jobs, unless a filter names them");
  const auto filter = AddFilter(command);
  command.Switch("--dry-run", flags.dry_run, "List and count the jobs, and change none")
      .Excludes("ID");
  command.OnRun(
      [&flags, filter, run](const ClientOptions& client) { return run(client, filter(), flags); });
}

}  // namespace

void AddSearches(const Subcommand& gyre) {
  AddList(gyre);
  AddErrors(gyre);
  AddActors(gyre);
  auto& flags = gyre.New<ChangeFlags>();
  const Subcommand cancel = gyre.AddClient("cancel", "End unfinished jobs, running ones too");
  AddChange(cancel, flags, CancelCommand);
  cancel.Switch("--force", flags.force, "End workflows at once, before they undo their work");
  AddChange(gyre.AddClient("retry", "Run failed, cancelled or retrying jobs again now"), flags,
            RetryCommand);
}

}  // namespace gyre
