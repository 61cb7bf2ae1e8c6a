#include "tools/gyre/flags/tls_flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace gyre {
namespace {

constexpr char kGroup[] = "Security (a token comes from GYRE_TOKEN, to keep it out of `ps`)";

void Add(CLI::App& command, const char* flag, const char* variable, const std::string& type,
         const std::string& help) {
  const auto set = [variable, is_file = type == "FILE"](const std::string& text) {
    // A command of `gyre work` may change its folder.
    std::error_code error;
    const std::string path = std::filesystem::absolute(text, error);
    setenv(variable, (is_file && !error ? path : text).c_str(), /*replace=*/1);
  };
  // A shell variable that was never set must not turn TLS off.
  const auto given = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  command.add_option_function<std::string>(flag, set, help + "; default: " + variable)
      ->type_name(type)
      ->check(given)
      ->group(kGroup);
}

}  // namespace

void AddTlsFlags(CLI::App& command) {
  const auto turn_on = [] { setenv("GYRE_TLS", "true", /*replace=*/1); };
  command
      .add_flag_callback("--tls", turn_on, "Use TLS, as each flag below does; default: GYRE_TLS")
      ->group(kGroup);
  Add(command, "--tls-ca", "GYRE_TLS_CA", "FILE", "Trust these authorities, not the system's");
  Add(command, "--tls-cert", "GYRE_TLS_CERT", "FILE", "A client certificate");
  Add(command, "--tls-key", "GYRE_TLS_KEY", "FILE", "Its private key");
  Add(command, "--tls-server-name", "GYRE_TLS_SERVER_NAME", "NAME",
      "The name in the server's certificate");
}

}  // namespace gyre
