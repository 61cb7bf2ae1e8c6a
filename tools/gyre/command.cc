#include "tools/gyre/command.h"

#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/common/version.h"
#include "services/node/incarnation.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/console/exit_status.h"
#include "tools/gyre/flags/flags.h"
#include "tools/gyre/help/help_commands.h"
#include "tools/gyre/serve/serve_command.h"

namespace gyre {
namespace {

constexpr char kFooter[] = R"(
`gyre help COMMAND` describes a command.
Exit status: 0 done; 1 a job failed or was not found; 2 bad usage or input;
3 the server was unreachable or refused.)";

absl::Status UsageError(const CLI::App& app, const CLI::ParseError& error) {
  std::string chosen;
  for (const CLI::App* command = &app; !command->get_subcommands().empty();) {
    command = command->get_subcommands().front();
    absl::StrAppend(&chosen, " ", command->get_name());
  }
  if (!chosen.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Printable(error.what()), "; see `gyre", chosen, " --help`"));
  }
  const std::vector<std::string> words = app.remaining();
  return absl::InvalidArgumentError(
      absl::StrCat(words.empty() ? "name a command" : Quoted(words[0]) + " is not a command",
                   "; `gyre --help` lists them"));
}

// CLI11 must not see these words: it would take an argument such as [a,b] for a list.
std::vector<std::string> TakeWorkCommand(int& argc, char** argv) {
  const std::string_view name = argc < 2 ? "" : argv[1];
  if (name != "work" && name != "step") return {};
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  argc = static_cast<int>(dashes - argv);
  return {dashes == end ? end : dashes + 1, end};
}

int RunCommand(int argc, char** argv) {
  CLI::App app("A server for durable jobs and keyed actors, on an event loop you can see into.",
               "gyre");
  app.require_subcommand(1);
  app.set_version_flag("--version", "gyre " + std::string(kVersion));

  // Each of these adds subcommands whose callbacks run inside parse() and set `outcome`.
  absl::Status outcome;
  AddServeCommand(app, outcome);
  AddCommands(app, TakeWorkCommand(argc, argv), outcome);
  AddHelpCommands(app, outcome);

  // Set last, or the subcommands would inherit it.
  app.footer(kFooter);
  if (argc > 1 && std::string_view(argv[1]) == "--complete") {
    return ExitStatusFor(PrintCompletions(app, std::vector<std::string>(argv + 2, argv + argc)));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request_for_help) {
    return app.exit(request_for_help);
  } catch (const CLI::ParseError& error) {
    outcome = UsageError(app, error);
  }
  if (!outcome.ok()) Complain(std::string(outcome.message()));
  return ExitStatusFor(outcome);
}

}  // namespace

int Main(int argc, char** argv, std::vector<Handler> handlers) {
  // OpenSSL would free its state at exit, while gRPC's threads may still be using it.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // Only a supervisor starts this, so it has no flags, environment or help.
  if (argc == 2 && std::string_view(argv[1]) == "kernel") return RunKernel(std::move(handlers));
  return RunCommand(argc, argv);
}

}  // namespace gyre
