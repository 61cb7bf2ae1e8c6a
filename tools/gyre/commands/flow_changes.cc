// `gyre limit set` and `remove`, `gyre group set`, `gyre kind set`, `gyre pause` and `gyre resume`.

#include "absl/strings/str_cat.h"
#include "services/json/flow_fields.h"
#include "services/json/flow_json.h"
#include "services/protocol/flow_requests.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/flag_reader.h"
#include "tools/gyre/commands/flow_commands.h"
#include "tools/gyre/commands/flow_output.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

v1::Selection MakeSelection(const SelectionFlags& flags) {
  v1::Selection selection;
  selection.set_kind(flags.kind);
  if (flags.group.has_value()) selection.set_group(*flags.group);
  return selection;
}

}  // namespace

absl::Status SetLimitCommand(const ClientOptions& client, const LimitFlags& flags) {
  internal::FlowChange change;
  v1::Limit& limit = *change.mutable_set_limit();
  limit.set_name(flags.name);
  for (const std::string& kind : AtCommas(flags.kinds)) limit.add_kinds(kind);
  if (flags.group.has_value()) limit.set_group(*flags.group);
  if (flags.each_group) limit.set_each_group(true);
  FlagReader reader(limit);
  reader.Read("--concurrency", flags.concurrency, SetConcurrency);
  reader.Read("--rate", flags.rate, SetRate);
  reader.Read("--burst", flags.burst, SetBurst);
  if (!reader.status().ok()) return reader.status();
  if (absl::Status checked = CheckFlowChange(change); !checked.ok()) return checked;

  const auto response = ServerApi(client.server).SetLimit(limit);
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  const v1::Limit& stored = response->limit();
  return Print(client.json ? LimitAsJson(stored).Line()
                           : TabbedLine({stored.name(), DescribeLimit(stored)}));
}

absl::Status RemoveLimitCommand(const ClientOptions& client, const std::string& name) {
  internal::FlowChange change;
  change.set_remove_limit(name);
  if (absl::Status checked = CheckFlowChange(change); !checked.ok()) return checked;
  const auto response = ServerApi(client.server).RemoveLimit(name);
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  return Print(client.json ? RemovedAsJson(name).Line()
                           : absl::StrCat("Removed the limit ", name, ".\n"));
}

absl::Status SetGroupCommand(const ClientOptions& client, const std::string& group,
                             const std::string& weight) {
  internal::FlowChange change;
  v1::GroupSettings& settings = *change.mutable_set_group();
  settings.set_group(group);
  FlagReader reader(settings);
  reader.Read("--weight", weight, SetWeight);
  absl::Status status = reader.status();
  status.Update(CheckFlowChange(change));
  if (!status.ok()) return status;
  const auto response = ServerApi(client.server).SetGroup(settings);
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  return Print(client.json ? GroupAsJson(settings).Line() : GroupLine(settings));
}

absl::Status SetKindCommand(const ClientOptions& client, const KindFlags& flags) {
  internal::FlowChange change;
  change.mutable_set_kind()->set_clear(flags.clear);
  v1::KindSettings& settings = *change.mutable_set_kind()->mutable_settings();
  FlagReader reader(settings);
  reader.Read("--max-attempts", flags.max_attempts, SetKindMaxAttempts);
  reader.Read("--backoff", flags.backoff, SetKindBackoff);
  reader.Read("--max-backoff", flags.max_backoff, SetKindMaxBackoff);
  reader.Read("--timeout", flags.timeout, SetKindTimeout);
  reader.Read("--max-crashes", flags.max_crashes, SetKindMaxCrashes);
  if (!reader.status().ok()) return reader.status();
  if (settings.ByteSizeLong() == 0 && !flags.clear) {
    return absl::InvalidArgumentError("give a setting or --clear; see `gyre kind set --help`");
  }
  settings.set_kind(flags.kind);
  if (absl::Status checked = CheckFlowChange(change); !checked.ok()) return checked;

  const auto response = ServerApi(client.server).SetKind(change.set_kind());
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  const v1::KindSettings& stored = response->settings();
  return Print(client.json ? KindSettingsAsJson(stored).Line() : KindLine(stored));
}

absl::Status PauseCommand(const ClientOptions& client, const SelectionFlags& flags) {
  internal::FlowChange change;
  const v1::Selection& selection = *change.mutable_pause() = MakeSelection(flags);
  if (absl::Status checked = CheckFlowChange(change); !checked.ok()) return checked;

  const auto response = ServerApi(client.server).Pause(selection);
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  if (client.json) return Print(SelectionAsJson(selection).Bool("paused", true).Line());
  const bool bare = flags.kind.empty() && !flags.group.has_value();
  return Print(absl::StrCat("Paused ", DescribeSelection(selection), ", until `gyre resume`",
                            bare ? "" : " with the same flags",
                            ". Running jobs finish, and new ones are still accepted.\n"));
}

absl::Status ResumeCommand(const ClientOptions& client, const SelectionFlags& flags) {
  internal::FlowChange change;
  const v1::Selection& selection = *change.mutable_resume() = MakeSelection(flags);
  if (absl::Status checked = CheckFlowChange(change); !checked.ok()) return checked;

  const auto response = ServerApi(client.server).Resume(selection);
  if (!response.ok()) return response.status();
  PrintWarnings(response->warnings());
  if (client.json) return Print(SelectionAsJson(selection).Bool("paused", false).Line());
  // A warning says that nothing was paused, or that another pause still holds jobs.
  if (!response->warnings().empty()) return absl::OkStatus();
  return Print(absl::StrCat("Resumed ", DescribeSelection(selection), ".\n"));
}

}  // namespace gyre
