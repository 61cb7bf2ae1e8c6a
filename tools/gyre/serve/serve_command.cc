#include "tools/gyre/serve/serve_command.h"

#include <sys/auxv.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "services/common/log.h"
#include "services/common/text.h"
#include "services/common/version.h"
#include "services/store/postgres/url.h"
#include "services/supervisor/supervisor.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/serve/security.h"
#include "tools/gyre/serve/settings.h"
#include "tools/gyre/serve/sources.h"

namespace gyre {
namespace {

constexpr char kFooter[] = R"(
Each flag is also an environment variable (GYRE_POOL_THREADS) and a key of the --config
file (pool_threads). A flag beats a variable, and a variable beats the file.
SIGHUP replaces the kernels one by one. SIGTERM or Ctrl-C drains and stops.)";

// As it was given to exec, symbolic links and all, so that a reload follows a link that has moved.
std::filesystem::path OwnPath() { return reinterpret_cast<const char*>(getauxval(AT_EXECFN)); }

std::string CommandToTry(const Address& grpc, const std::string& program,
                         const SecretPaths& secrets) {
  const bool everywhere = grpc.host() == "0.0.0.0" || grpc.host() == "::";
  const std::string server = everywhere ? absl::StrCat("127.0.0.1:", grpc.port()) : grpc.ToString();
  return absl::StrCat(
      secrets.any_tokens() ? "GYRE_TOKEN=TOKEN " : "", Printable(program),
      " submit echo hello --wait", server == kDefaultListen ? "" : " --server " + server,
      secrets.certificate.empty() ? "" : " --tls-ca CA.pem",
      secrets.authorities.empty() ? "" : " --tls-cert CLIENT.pem --tls-key CLIENT.key");
}

absl::Status Serve(const GivenSettings& flags) {
  const absl::StatusOr<Given> given = AddEnvironmentAndFile(flags);
  if (!given.ok()) return given.status();
  absl::StatusOr<SupervisorOptions> options = ReadSettings(*given);
  if (!options.ok()) return options.status();
  std::error_code ignored;
  options->program = std::filesystem::absolute(OwnPath(), ignored);

  ConfigureLog(options->kernel.json_logs(), "supervisor");
  WarnOfExposedTokens(*options);
  const SecretPaths& secrets = options->secret_paths;
  const std::string& store = options->kernel.store();
  absl::Status outcome = RunSupervisor(*options, [&](const Address& grpc, const Address& http) {
    FlushLog();
    Print(absl::StrCat(
              "gyre ", std::string(kVersion), " is serving, with ",
              options->test_clock ? "a test clock and " : "", "its store in ",
              Printable(IsPostgresUrl(store) ? DescribePostgresUrl(store).value_or("") : store),
              "\n  gRPC  ", grpc.ToString(), "\n  HTTP  ",
              secrets.certificate.empty() ? "http://" : "https://", http.ToString(),
              "\nTry, in another terminal:\n  ",
              CommandToTry(grpc, program_invocation_name, secrets), "\n"))
        .IgnoreError();
  });
  FlushLog();
  return outcome;
}

GivenSettings FlagsGiven(const CLI::App& serve) {
  GivenSettings flags;
  for (const Setting& setting : Settings()) {
    const std::string flag = absl::StrCat("--", setting.name);
    if (const CLI::Option* option = serve.get_option(flag); option->count() > 0) {
      flags[setting.name] = {option->results(), flag};
    }
  }
  return flags;
}

}  // namespace

void AddServeCommand(CLI::App& app, absl::Status& outcome) {
  CLI::App* serve = app.add_subcommand("serve", "Run the server")->footer(kFooter);
  for (const Setting& setting : Settings()) {
    const std::string flag = absl::StrCat("--", setting.name);
    const std::string help = setting.help;
    if (setting.form == Setting::Form::kSwitch) {
      serve->add_flag(flag, help);
      continue;
    }
    CLI::Option* option = serve->add_option(flag, help);
    option->type_name(setting.value_name)->default_str(setting.fallback);
    if (setting.form == Setting::Form::kList) option->take_all();
  }
  serve->callback([serve, &outcome] {
    // Whatever keeps it from starting is the user's to put right, and exits with 2.
    if (const absl::Status served = Serve(FlagsGiven(*serve)); !served.ok()) {
      outcome = absl::InvalidArgumentError(served.message());
    }
  });
}

}  // namespace gyre
