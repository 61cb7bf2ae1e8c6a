// The tables that all incarnations share.
#pragma once

#include "services/store/sqlite/io/database.h"

namespace gyre::sqlite {

// In an empty database.
void CreateTables(Database& database);
// The tables and columns of workflows and of flow control, in a transaction.
void AddFormat2Tables(Database& database);

// Frees every partition, and takes the journals off the list. It runs in its caller's transaction.
void ForgetIncarnations(Database& database);

}  // namespace gyre::sqlite
