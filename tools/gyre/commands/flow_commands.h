// The commands of flow control. Each runs once, on the main thread, prints its own output and
// returns what exit_status.h describes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/gyre/commands/commands.h"

namespace gyre {

// These three are as they were typed.
struct LimitFlags {
  std::string name;
  // Each may be a list, with commas.
  std::vector<std::string> kinds;
  std::optional<std::string> group;
  bool each_group = false;
  std::optional<std::string> concurrency;
  std::optional<std::string> rate;
  std::optional<std::string> burst;
};

struct KindFlags {
  std::string kind;
  std::optional<std::string> max_attempts;
  std::optional<std::string> backoff;
  std::optional<std::string> max_backoff;
  std::optional<std::string> timeout;
  std::optional<std::string> max_crashes;
  bool clear = false;
};

struct SelectionFlags {
  // Empty for all kinds.
  std::string kind;
  // Empty for the jobs that have none.
  std::optional<std::string> group;
};

absl::Status SetLimitCommand(const ClientOptions& client, const LimitFlags& flags);
absl::Status RemoveLimitCommand(const ClientOptions& client, const std::string& name);
absl::Status SetGroupCommand(const ClientOptions& client, const std::string& group,
                             const std::string& weight);
absl::Status SetKindCommand(const ClientOptions& client, const KindFlags& flags);
absl::Status PauseCommand(const ClientOptions& client, const SelectionFlags& flags);
absl::Status ResumeCommand(const ClientOptions& client, const SelectionFlags& flags);

absl::Status ListLimitsCommand(const ClientOptions& client);
absl::Status ListHoldsCommand(const ClientOptions& client);
absl::Status ListKindsCommand(const ClientOptions& client);
absl::Status ListGroupsCommand(const ClientOptions& client);

absl::Status WhyCommand(const ClientOptions& client, const std::string& id);

}  // namespace gyre
