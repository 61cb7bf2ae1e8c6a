// Declares commands and their flags. It stands in front of CLI11, since each file that includes
// that takes long to compile. Used on the main thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tools/gyre/commands/commands.h"

// NOLINTNEXTLINE(readability-identifier-naming)
namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace gyre {

// A handle on a flag or an argument. The CLI::App owns that.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag Required() const;
  // A shell variable that was never set must not, for one, widen what `cancel` acts on.
  Flag NotEmpty() const;
  // For one that is read into a list.
  Flag AtMostOnce() const;
  Flag Between(uint64_t least, uint64_t most) const;
  // Has the help show the value that it has now.
  Flag ShowDefault() const;
  // If it is not given, it is read from this environment variable.
  Flag OrVariable(const char* name) const;
  // `other` has been added already.
  Flag Excludes(const char* other) const;
  Flag Needs(const char* other) const;

 private:
  CLI::Option* option_;
};

// A handle on a command. The CLI::App owns that.
class Subcommand {
 public:
  // Parsing `app` runs the chosen command and sets `outcome`, which must live that long.
  Subcommand(CLI::App& app, absl::Status& outcome);

  // Each adds a command under this one. The second has --json, and the third also has --server and
  // the TLS flags.
  Subcommand AddBare(const char* name, const char* description) const;
  Subcommand AddLocal(const char* name, const char* description) const;
  Subcommand AddClient(const char* name, const char* description) const;
  // A client that only names a choice of commands.
  Subcommand AddFamily(const char* name, const char* description) const;

  // Makes something for flags to be read into. It lives as long as the commands do.
  template <typename T>
  T& New(T value = {}) const {
    const auto kept = std::make_shared<T>(std::move(value));
    shared_->kept.push_back(kept);
    return *kept;
  }

  // `name` is a flag's or, in capitals, an argument's. `type` is what the help calls the value.
  Flag Option(const char* name, const char* type, std::string& value, const char* help) const;
  Flag Option(const char* name, const char* type, std::optional<std::string>& value,
              const char* help) const;
  // A flag may be repeated, and an argument takes all words that are left.
  Flag Option(const char* name, const char* type, std::vector<std::string>& values,
              const char* help) const;
  Flag Option(const char* name, const char* type, uint32_t& value, const char* help) const;
  Flag Option(const char* name, const char* type, uint64_t& value, const char* help) const;
  Flag Option(const char* name, const char* type, std::optional<uint32_t>& value,
              const char* help) const;
  template <typename T>
  Flag Require(const char* argument, T& value, const char* help) const {
    return Option(argument, "", value, help).Required();
  }
  Flag Switch(const char* flag, bool& on, const char* help) const;

  // Parsing writes each of them into its environment variable. That is where connections look, and
  // it lets a `gyre submit` inside the command of `gyre work` connect as the worker does.
  void AddTlsFlags() const;
  void AllowExtras() const;
  void Footer(const char* text) const;

  // `run` is called if this command was chosen, and none under it.
  void OnRun(std::function<absl::Status(const ClientOptions&)> run) const;

  // These are for `run`.
  bool Given(const char* name) const;
  std::vector<std::string> Extras() const;

 private:
  // The commands' callbacks own it.
  struct Shared {
    absl::Status& outcome;
    ClientOptions client;
    std::vector<std::shared_ptr<void>> kept;
  };

  CLI::App* app_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace gyre
