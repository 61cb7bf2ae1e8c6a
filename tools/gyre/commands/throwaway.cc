#include "tools/gyre/commands/throwaway.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "services/common/text.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/console/input.h"

namespace gyre {
namespace {

constexpr std::string_view kAddressLabel = "  gRPC  ";

// Replaces a forked child with the server.
[[noreturn]] void BecomeServer(std::vector<std::string> words, pid_t parent, int output, int log) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  // Ctrl-C is for the parent, which then stops the server in good order.
  setpgid(0, 0);
  dup2(output, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);

  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Settings that are meant for the user's real server stay out of the measurement.
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("GYRE_")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  execve("/proc/self/exe", arguments.data(), variables.data());
  std::perror("/proc/self/exe");
  _exit(EXIT_FAILURE);
}

}  // namespace

ThrowawayFolder::~ThrowawayFolder() {
  std::error_code error;
  if (!path_.empty()) std::filesystem::remove_all(path_, error);
  if (error) Complain("cannot remove " + Printable(path_) + ": " + error.message());
}

absl::Status ThrowawayFolder::Create(const std::string& parent) {
  const std::string failure = "cannot make a folder in " + Quoted(parent) + " (see --dir)";
  std::string path = std::filesystem::path(parent) / "gyre-bench-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return FileError(failure);
  path_ = path;
  return absl::OkStatus();
}

ThrowawayServer::~ThrowawayServer() {
  if (pid_ < 0) return;
  kill(pid_, SIGTERM);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::Status ThrowawayServer::Start(const std::string& folder, std::optional<uint32_t> kernels) {
  std::vector<std::string> words = {"gyre",   "serve",       "--listen", "127.0.0.1:0",
                                    "--http", "127.0.0.1:0", "--store",  folder + "/store"};
  if (kernels) words.insert(words.end(), {"--kernels", std::to_string(*kernels)});

  const std::string log_path = folder + "/log";
  const Fd log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  std::array<int, 2> ends{};
  if (!log.valid() || pipe2(ends.data(), O_CLOEXEC) != 0) return FileError("cannot start a server");
  output_.Reset(ends[0]);
  Fd write_end(ends[1]);

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) return FileError("cannot start a server");
  if (pid_ == 0) BecomeServer(std::move(words), parent, write_end.get(), log.get());
  write_end.Reset();
  return AwaitAddress(log_path);
}

absl::Status ThrowawayServer::AwaitAddress(const std::string& log) {
  std::string line;
  for (char next = 0; read(output_.get(), &next, 1) == 1;) {
    if (next != '\n') {
      line += next;
    } else if (line.starts_with(kAddressLabel)) {
      address_ = line.substr(kAddressLabel.size());
      return absl::OkStatus();
    } else {
      line.clear();
    }
  }
  std::string message = "the throwaway server did not start:\n";
  ReadInput(log, [&message](std::string_view piece) {
    message += piece;
    return absl::OkStatus();
  }).IgnoreError();
  if (message.ends_with('\n')) message.pop_back();
  return absl::UnavailableError(message);
}

}  // namespace gyre
