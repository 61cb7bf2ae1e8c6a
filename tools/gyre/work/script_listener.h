// Where the commands of a worker reach it, to use their jobs' histories. It is used on its loop's
// thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "kernel/fd.h"
#include "kernel/io/listener.h"

namespace gyre {

// There is one for the whole worker, so a command that never uses it pays nothing. Each command
// leads a session, which no other process can join. So Linux itself says which job a connection
// belongs to, and there is no secret that could leak.
class ScriptListener {
 public:
  // Gets connections from this user's processes. It must drop those from a session that it does not
  // know.
  using Callback = std::function<void(Fd connection, pid_t process, pid_t session)>;

  explicit ScriptListener(Loop& loop) : listener_(loop) {}

  absl::Status Start(Callback on_connection);

  // As Address::Unix takes it.
  std::string name() const { return listener_.address().host(); }

 private:
  Listener listener_;
};

}  // namespace gyre
