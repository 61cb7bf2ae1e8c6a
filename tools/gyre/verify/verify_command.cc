#include "tools/gyre/verify/verify_command.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <memory>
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

constexpr char kFooter[] = R"(
A folder's server must be stopped. A PostgreSQL store can be checked while it is in use.
Exit status: 0 the store is sound; 1 it is damaged; 2 it could not be checked.)";

struct Request {
  std::string store;
  bool accept_loss = false;
};

absl::StatusOr<StoreSummary> VerifyFolder(const Request& request) {
  if (std::error_code ignored; !std::filesystem::is_directory(request.store, ignored)) {
    return absl::InvalidArgumentError(
        MayHoldPassword(request.store)
            ? "a store is a folder, or a URL that starts with postgresql://"
            : Quoted(request.store) + " is not a folder");
  }
  const absl::StatusOr<StoreLock> lock = LockStore(request.store);
  if (!lock.ok()) return lock.status();
  absl::StatusOr<StoreSummary> summary = VerifySqliteStore(request.store);
  if (summary.ok() || !request.accept_loss) return summary;
  ConfigureLog(/*json=*/false, "verify");
  const absl::Status salvaged = SalvageSqliteStore(request.store);
  FlushLog();
  return salvaged.ok() ? VerifySqliteStore(request.store) : salvaged;
}

absl::StatusOr<StoreSummary> VerifyDatabase(const Request& request) {
  if (request.accept_loss) return absl::InvalidArgumentError("--accept-loss is only for a folder");
  // libpq's own complaint would quote the password.
  if (const auto described = DescribePostgresUrl(request.store); !described.ok()) {
    return described.status();
  }
  return VerifyPostgresStore(request.store);
}

absl::Status Verify(const Request& request) {
  const absl::StatusOr<StoreSummary> summary =
      IsPostgresUrl(request.store) ? VerifyDatabase(request) : VerifyFolder(request);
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

}  // namespace

void AddVerifyCommand(CLI::App& app, absl::Status& outcome) {
  CLI::App* verify = app.add_subcommand("verify", "Check a store for damage")->footer(kFooter);
  const auto request = std::make_shared<Request>();
  verify->add_option("STORE", request->store, "A folder, or a postgresql:// URL")
      ->envname("GYRE_STORE")
      ->required();
  verify->add_flag("--accept-loss", request->accept_loss,
                   "Make a damaged folder usable, giving up whatever it has lost");
  verify->callback([request, &outcome] { outcome = Verify(*request); });
}

}  // namespace gyre
