// Brings a store in PostgreSQL from format 1 to format 2.
#pragma once

#include "services/store/postgres/client/database.h"

namespace gyre::postgres {

// In one transaction, which rewrites only what the journals change. Any number of nodes may try at
// once. While a node of format 1 holds a lease, it changes nothing and throws UNAVAILABLE.
void Migrate(Database& database);

}  // namespace gyre::postgres
