#include "tools/gyre/migrate/migrate_command.h"

#include <unistd.h>

#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "services/common/text.h"
#include "services/json/json_writer.h"
#include "services/store/copy/copy.h"
#include "services/store/error.h"
#include "services/store/postgres/copy.h"
#include "services/store/postgres/url.h"
#include "services/store/sqlite/copy.h"
#include "services/supervisor/host/store_lock.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

template <typename Store>
struct End {
  StoreLock lock;  // Of a folder.
  std::unique_ptr<Store> store;
};

template <typename Store>
using Opener = std::unique_ptr<Store> (*)(const std::string&);

template <typename Store>
absl::StatusOr<End<Store>> Open(const std::string& name, Opener<Store> folder,
                                Opener<Store> database) {
  if (IsPostgresUrl(name)) {
    // libpq's own complaint would quote the password.
    if (const auto described = DescribePostgresUrl(name); !described.ok()) {
      return described.status();
    }
    return CatchStoreErrors([&] { return End<Store>{.store = database(name)}; });
  }
  absl::StatusOr<StoreLock> lock = LockStore(name);
  if (!lock.ok()) return lock.status();
  return CatchStoreErrors([&] { return End<Store>{*std::move(lock), folder(name)}; });
}

// Nothing is created for a mistake in typing.
absl::Status CheckNames(const MigrateFlags& flags) {
  for (const std::string& name : {flags.from, flags.to}) {
    if (name.empty() || (MayHoldPassword(name) && !IsPostgresUrl(name))) {
      return absl::InvalidArgumentError("a store is a folder, or a URL that starts postgresql://");
    }
  }
  if (IsPostgresUrl(flags.from)) return absl::OkStatus();
  std::error_code ignored;
  if (!std::filesystem::is_directory(flags.from, ignored)) {
    return absl::InvalidArgumentError(Quoted(flags.from) + " is not a folder");
  }
  if (std::filesystem::equivalent(flags.from, flags.to, ignored)) {
    return absl::InvalidArgumentError("--from and --to are the same folder");
  }
  return absl::OkStatus();
}

// One line that changes on a terminal, and elsewhere a line for each stage and then now and then.
class ProgressLine {
 public:
  ~ProgressLine() { ShowProgress(""); }

  void Show(const copy::Progress& progress) {
    const bool comparing = progress.stage == copy::Progress::Stage::kComparing;
    const bool same_stage = std::exchange(comparing_, comparing) == comparing;
    if (same_stage && CoarseMonotonicNs() < next_ns_) return;
    next_ns_ = DeadlineNs(CoarseMonotonicNs(), absl::Milliseconds(terminal_ ? 200 : 5000));
    const std::string text =
        absl::StrCat(comparing ? "comparing: " : "copying: ", progress.jobs_done, " of ",
                     progress.jobs, " jobs");
    terminal_ ? ShowProgress(absl::StrCat(text, "; now at ", progress.table)) : Complain(text);
  }

 private:
  const bool terminal_ = isatty(STDERR_FILENO) == 1;
  bool comparing_ = false;
  int64_t next_ns_ = 0;
};

absl::Status Refusal(const char* end, const absl::Status& cause) {
  return absl::InvalidArgumentError(absl::StrCat("cannot use ", end, ": ", cause.message()));
}

}  // namespace

absl::Status MigrateCommand(const MigrateFlags& flags) {
  if (absl::Status status = CheckNames(flags); !status.ok()) return status;
  const auto source = Open(flags.from, OpenSqliteSource, OpenPostgresSource);
  if (!source.ok()) return Refusal("--from", source.status());
  const auto target = Open(flags.to, OpenSqliteTarget, OpenPostgresTarget);
  if (!target.ok()) return Refusal("--to", target.status());
  const absl::StatusOr<copy::Summary> copied = CatchStoreErrors([&] {
    ProgressLine line;
    return copy::Copy(*source->store, *target->store,
                      [&line](const copy::Progress& progress) { line.Show(progress); });
  });
  if (!copied.ok()) {
    return absl::AbortedError(absl::StrCat(copied.status().message(),
                                           "\nthe copy is unfinished, so no server will open it"));
  }
  if (flags.json) {
    return Print(JsonObject()
                     .Integer("jobs", copied->jobs)
                     .Integer("actors", copied->actors)
                     .Integer("schedules", copied->schedules)
                     .Line());
  }
  return Print(absl::StrCat("The copy is whole. Jobs: ", copied->jobs, ". Actors: ", copied->actors,
                            ". Schedules: ", copied->schedules,
                            ".\nStart gyre on it, and not on the source again.\n"));
}

}  // namespace gyre
