// `gyre clock` and `gyre clock advance`.

#include "services/common/duration.h"
#include "services/json/job_json.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/console/console.h"

namespace gyre {

absl::Status ClockCommand(const ClientOptions& client, const std::string& advance) {
  const absl::StatusOr<absl::Duration> by = ParseDuration(advance);
  if (!by.ok()) return by.status();
  const auto clock = ServerApi(client.server).AdvanceClock(*by);
  if (!clock.ok()) return clock.status();
  const std::string now = FormatTime(clock->now());
  return Print(client.json ? JsonObject().Text("now", now).Line() : now + "\n");
}

}  // namespace gyre
