#include "tools/gyre/flags/subcommand.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr char kSecurityHeading[] =
    "Security (a token comes from GYRE_TOKEN, to keep it out of `ps`)";

// CLI11 would apply the variable through the subcommands that were not chosen, over the flag.
std::string DefaultServer() {
  const char* const variable = std::getenv("GYRE_SERVER");
  return variable != nullptr && *variable != '\0' ? variable : "127.0.0.1:7420";
}

void AddTlsFlag(CLI::App& command, const char* flag, const char* variable, const std::string& type,
                const std::string& help) {
  const auto set = [variable, is_file = type == "FILE"](const std::string& text) {
    // A command of `gyre work` may change its folder.
    std::error_code error;
    const std::string path = std::filesystem::absolute(text, error);
    setenv(variable, (is_file && !error ? path : text).c_str(), /*replace=*/1);
  };
  CLI::Option* const option =
      command.add_option_function<std::string>(flag, set, help + "; default: " + variable);
  // A shell variable that was never set must not turn TLS off.
  Flag(option->type_name(type)->group(kSecurityHeading)).NotEmpty();
}

}  // namespace

Flag Flag::Required() const { return Flag(option_->required()); }

Flag Flag::NotEmpty() const {
  return Flag(
      option_->check([](const std::string& text) { return text.empty() ? "is empty" : ""; }));
}

Flag Flag::AtMostOnce() const {
  return Flag(option_->expected(1)->multi_option_policy(CLI::MultiOptionPolicy::Throw));
}

// CLI11 alone would read 010 as eight, and word its refusal in terms of C++ types.
Flag Flag::Between(uint64_t least, uint64_t most) const {
  const auto check = [least, most](std::string& text) {
    uint64_t number = 0;
    if (!absl::SimpleAtoi(text, &number) || number < least || number > most) {
      return absl::StrCat(Quoted(text), " is not a number from ", least, " to ", most);
    }
    text = absl::StrCat(number);
    return std::string();
  };
  return Flag(option_->transform(CLI::Validator(check, "")));
}

Flag Flag::ShowDefault() const { return Flag(option_->capture_default_str()); }

Flag Flag::OrVariable(const char* name) const { return Flag(option_->envname(name)); }

Flag Flag::Excludes(const char* other) const { return Flag(option_->excludes(std::string(other))); }

Flag Flag::Needs(const char* other) const { return Flag(option_->needs(std::string(other))); }

Subcommand::Subcommand(CLI::App& app, absl::Status& outcome)
    : app_(&app), shared_(std::make_shared<Shared>(Shared{outcome, {.server = DefaultServer()}})) {}

Subcommand Subcommand::AddBare(const char* name, const char* description) const {
  Subcommand command = *this;
  command.app_ = app_->add_subcommand(name, description);
  return command;
}

Subcommand Subcommand::AddLocal(const char* name, const char* description) const {
  Subcommand command = AddBare(name, description);
  command.Switch("--json", shared_->client.json, "Print one JSON object a line");
  return command;
}

Subcommand Subcommand::AddClient(const char* name, const char* description) const {
  Subcommand command = AddLocal(name, description);
  command.Option("--server", "HOST:PORT", shared_->client.server,
                 "Default: GYRE_SERVER, or 127.0.0.1:7420");
  command.AddTlsFlags();
  return command;
}

Subcommand Subcommand::AddFamily(const char* name, const char* description) const {
  Subcommand command = AddClient(name, description);
  command.app_->require_subcommand(1);
  return command;
}

Flag Subcommand::Option(const char* name, const char* type, std::string& value,
                        const char* help) const {
  return Flag(app_->add_option(name, value, help)->type_name(type));
}

// Bound to `value` itself, CLI11 would take an empty text for none.
Flag Subcommand::Option(const char* name, const char* type, std::optional<std::string>& value,
                        const char* help) const {
  const auto set = [&value](const std::string& text) { value = text; };
  return Flag(app_->add_option_function<std::string>(name, set, help)->type_name(type));
}

Flag Subcommand::Option(const char* name, const char* type, std::vector<std::string>& values,
                        const char* help) const {
  CLI::Option* const option = app_->add_option(name, values, help)->type_name(type);
  return Flag(option->allow_extra_args(option->get_positional()));
}

Flag Subcommand::Option(const char* name, const char* type, uint32_t& value,
                        const char* help) const {
  return Flag(app_->add_option(name, value, help)->type_name(type));
}

Flag Subcommand::Option(const char* name, const char* type, uint64_t& value,
                        const char* help) const {
  return Flag(app_->add_option(name, value, help)->type_name(type));
}

Flag Subcommand::Option(const char* name, const char* type, std::optional<uint32_t>& value,
                        const char* help) const {
  return Flag(app_->add_option(name, value, help)->type_name(type));
}

Flag Subcommand::Switch(const char* flag, bool& on, const char* help) const {
  return Flag(app_->add_flag(flag, on, help));
}

void Subcommand::AddTlsFlags() const {
  const auto turn_on = [] { setenv("GYRE_TLS", "true", /*replace=*/1); };
  app_->add_flag_callback("--tls", turn_on, "Use TLS, as each flag below does; default: GYRE_TLS")
      ->group(kSecurityHeading);
  AddTlsFlag(*app_, "--tls-ca", "GYRE_TLS_CA", "FILE", "Trust these authorities, not the system's");
  AddTlsFlag(*app_, "--tls-cert", "GYRE_TLS_CERT", "FILE", "A client certificate");
  AddTlsFlag(*app_, "--tls-key", "GYRE_TLS_KEY", "FILE", "Its private key");
  AddTlsFlag(*app_, "--tls-server-name", "GYRE_TLS_SERVER_NAME", "NAME",
             "The name in the server's certificate");
}

void Subcommand::AllowExtras() const { app_->allow_extras(); }

void Subcommand::Footer(const char* text) const { app_->footer(text); }

void Subcommand::OnRun(std::function<absl::Status(const ClientOptions&)> run) const {
  app_->callback([app = app_, shared = shared_, run = std::move(run)] {
    // CLI11 runs a command's callback after that of the one under it.
    if (app->get_subcommands().empty()) shared->outcome = run(shared->client);
  });
}

bool Subcommand::Given(const char* name) const { return app_->count(name) > 0; }

std::vector<std::string> Subcommand::Extras() const { return app_->remaining(); }

}  // namespace gyre
