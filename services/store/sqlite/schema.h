// The tables that all incarnations share.
#pragma once

#include "services/store/sqlite/io/database.h"

namespace gyre::sqlite {

// In an empty database.
void CreateTables(Database& database);
// To tables that have none, in a transaction.
void AddWorkflowTables(Database& database);

// Frees every partition, and takes the journals off the list. It runs in its caller's transaction.
void ForgetIncarnations(Database& database);

}  // namespace gyre::sqlite
