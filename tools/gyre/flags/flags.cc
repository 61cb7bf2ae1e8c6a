#include "tools/gyre/flags/flags.h"

#include <utility>

#include "tools/gyre/flags/families.h"

namespace gyre {

void AddCommands(CLI::App& app, std::vector<std::string> work_command, absl::Status& outcome) {
  const Subcommand gyre(app, outcome);
  AddSubmit(gyre);
  AddJobReads(gyre);
  AddSearches(gyre);
  AddJobChanges(gyre);
  AddWorkCommands(gyre, std::move(work_command));
  AddSchedule(gyre);
  AddFlowCommands(gyre);
  AddAccessCommands(gyre);
  AddAdminCommands(gyre);
  AddStoreCommands(gyre);
}

}  // namespace gyre
