#include "tools/gyre/verify/verify_command.h"

#include <filesystem>
#include <string>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "services/common/log.h"
#include "services/common/text.h"
#include "services/store/postgres/url.h"
#include "services/store/postgres/verify.h"
#include "services/store/sqlite/maintenance.h"
#include "services/store/sqlite/salvage.h"
#include "services/supervisor/host/store_lock.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

absl::StatusOr<StoreSummary> VerifyFolder(const VerifyFlags& flags) {
  if (std::error_code ignored; !std::filesystem::is_directory(flags.store, ignored)) {
    return absl::InvalidArgumentError(
        MayHoldPassword(flags.store)
            ? "a store is a folder, or a URL that starts with postgresql://"
            : Quoted(flags.store) + " is not a folder");
  }
  const absl::StatusOr<StoreLock> lock = LockStore(flags.store);
  if (!lock.ok()) return lock.status();
  absl::StatusOr<StoreSummary> summary = VerifySqliteStore(flags.store);
  if (summary.ok() || !flags.accept_loss) return summary;
  ConfigureLog(/*json=*/false, "verify");
  const absl::Status salvaged = SalvageSqliteStore(flags.store);
  FlushLog();
  return salvaged.ok() ? VerifySqliteStore(flags.store) : salvaged;
}

absl::StatusOr<StoreSummary> VerifyDatabase(const VerifyFlags& flags) {
  if (flags.accept_loss) return absl::InvalidArgumentError("--accept-loss is only for a folder");
  // libpq's own complaint would quote the password.
  if (const auto described = DescribePostgresUrl(flags.store); !described.ok()) {
    return described.status();
  }
  return VerifyPostgresStore(flags.store);
}

}  // namespace

absl::Status VerifyCommand(const VerifyFlags& flags) {
  const absl::StatusOr<StoreSummary> summary =
      IsPostgresUrl(flags.store) ? VerifyDatabase(flags) : VerifyFolder(flags);
  if (!summary.ok()) {
    // The codes are chosen for their exit statuses.
    return absl::IsDataLoss(summary.status())
               ? absl::AbortedError(summary.status().message())
               : absl::InvalidArgumentError(summary.status().message());
  }
  return Print(absl::StrCat("The store is sound. Jobs in its tables: ", summary->jobs,
                            ". Further commits in its journals: ", summary->uncheckpointed_commits,
                            ".\n"));
}

}  // namespace gyre
