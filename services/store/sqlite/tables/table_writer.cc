#include "services/store/sqlite/tables/table_writer.h"

namespace gyre::sqlite {

TableWriter::TableWriter(const fs::path& folder, const WriteLock&)
    : database_(folder / kTablesFile, Database::Mode::kMustExist, Database::Pages::kChecked),
      position_(database_.path()) {
  if (!position_.Check(PositionOfTables(database_))) RewriteLog(database_.path());
  database_.UseWriteAheadLog();
  // In KiB. A checkpoint that outgrows it writes pages to the log twice.
  database_.Script("PRAGMA cache_size = -8192");
}

void TableWriter::Write(const WriteLock&, absl::FunctionRef<void()> write) {
  Transaction transaction(database_, Transaction::Mode::kWrite);
  write();
  database_.Run("UPDATE totals SET position = position + 1");
  const uint64_t position = PositionOfTables(database_);
  transaction.Commit();
  position_.Write(position);
}

}  // namespace gyre::sqlite
