// The flags and help of `gyre verify` and `gyre migrate`, which open a store themselves.

#include "tools/gyre/flags/families.h"
#include "tools/gyre/migrate/migrate_command.h"
#include "tools/gyre/verify/verify_command.h"

namespace gyre {
namespace {

constexpr char kVerifyFooter[] = R"(
A folder's server must be stopped. A PostgreSQL store can be checked while it is in use.
Exit status: 0 the store is sound; 1 it is damaged; 2 it could not be checked.)";

constexpr char kMigrateFooter[] = R"(
A store is a folder, or a postgresql:// URL. Stop every server of both first. The source is kept.
If a migration is cut short, no server opens its target; run it again, and it starts over.
Exit status: 0 the copy is whole; 1 it was begun, and is not; 2 it was not begun.)";

void AddVerify(const Subcommand& gyre) {
  auto& flags = gyre.New<VerifyFlags>();
  const Subcommand verify = gyre.AddBare("verify", "Check a store for damage");
  verify.Option("STORE", "TEXT", flags.store, "A folder, or a postgresql:// URL")
      .OrVariable("GYRE_STORE")
      .Required();
  verify.Switch("--accept-loss", flags.accept_loss,
                "Make a damaged folder usable, giving up whatever it has lost");
  verify.Footer(kVerifyFooter);
  verify.OnRun([&](const ClientOptions&) { return VerifyCommand(flags); });
}

void AddMigrate(const Subcommand& gyre) {
  auto& flags = gyre.New<MigrateFlags>();
  const Subcommand migrate =
      gyre.AddBare("migrate", "Copy a stopped store between a folder and PostgreSQL");
  migrate.Option("--from", "STORE", flags.from, "The store to copy").Required();
  migrate.Option("--to", "STORE", flags.to, "An empty store, or a place for a new one").Required();
  migrate.Switch("--json", flags.json, "Print JSON");
  migrate.Footer(kMigrateFooter);
  migrate.OnRun([&](const ClientOptions&) { return MigrateCommand(flags); });
}

}  // namespace

void AddStoreCommands(const Subcommand& gyre) {
  AddVerify(gyre);
  AddMigrate(gyre);
}

}  // namespace gyre
