// One run of a command: its process group and its three pipes. It is used on its loop's thread.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "kernel/io/process.h"
#include "kernel/io/stream.h"
#include "kernel/timer.h"
#include "services/protocol/limits.h"
#include "tools/gyre/work/group_killer.h"

namespace gyre {

// Destroying it kills whatever is left of the group.
class Child {
 public:
  Child(Loop& loop, size_t max_output_bytes);

  // Before Start. `take` gets all that the command writes to stderr.
  void WatchStderr(std::function<void(std::string_view)> take) { on_stderr_ = std::move(take); }

  // Unless it fails, `on_end` is called once the command and its group have been ended. It must not
  // destroy this.
  absl::Status Start(ProcessOptions options, std::string input, Callback on_end);
  // The same for a command that stays in this process's group and shares its stdin. What it writes
  // to stderr is passed on.
  absl::Status StartInPlace(const std::vector<std::string>& command, Callback on_end);
  // SIGTERM for the group, and SIGKILL if the command outlasts a short grace.
  void Stop();
  // SIGKILL for the group, or for the command alone if it was started in place.
  void Kill();

  // It is also the id of the command's session, unless that was started in place.
  pid_t pid() const { return process_.pid(); }

  // These hold after `on_end`.
  const ExitStatus& exit() const { return exit_; }
  // If so, the command was killed for it.
  bool wrote_too_much() const { return output_.size() > max_output_bytes_; }
  std::string TakeOutput() { return std::move(output_); }
  // The end of its stderr, and how it ended if that says too little.
  std::string Error(size_t max_stderr_bytes = kMaxErrorBytes) const;
  // As much of the end of its stderr as a traceback may hold.
  std::string Traceback() const;

 private:
  using Take = void (Child::*)(std::string_view);

  absl::Status Spawn(ProcessOptions& options);
  void Read(Stream& pipe, Take take);
  void ReadWhatIsLeft(Stream& pipe, Take take);
  void TakeFromStdout(std::string_view bytes);
  void TakeFromStderr(std::string_view bytes);
  void OnExit(const ExitStatus& exit);
  void End();

  const size_t max_output_bytes_;
  bool in_place_ = false;
  Process process_;
  std::optional<GroupKiller> group_;
  Stream stdin_;
  Stream stdout_;
  Stream stderr_;
  int pipes_being_read_ = 0;
  Timer grace_;
  Callback on_end_;
  std::function<void(std::string_view)> on_stderr_;
  ExitStatus exit_;
  std::string output_;
  std::string errors_;
};

}  // namespace gyre
