// The commands, by the file that has their flags and help. Each function adds some to `gyre`.
#pragma once

#include <string>
#include <vector>

#include "tools/gyre/flags/subcommand.h"

namespace gyre {

// submit_flags.cc
void AddSubmit(const Subcommand& gyre);
void AddSchedule(const Subcommand& gyre);

// job_flags.cc
void AddJobReads(const Subcommand& gyre);
void AddJobChanges(const Subcommand& gyre);

// search_flags.cc
void AddSearches(const Subcommand& gyre);

// work_flags.cc. `program` is what followed the `--`.
void AddWorkCommands(const Subcommand& gyre, std::vector<std::string> program);

// flow_flags.cc
void AddFlowCommands(const Subcommand& gyre);

// access_flags.cc
void AddAccessCommands(const Subcommand& gyre);

// admin_flags.cc
void AddAdminCommands(const Subcommand& gyre);

// store_flags.cc
void AddStoreCommands(const Subcommand& gyre);

}  // namespace gyre
