#include "services/store/postgres/client/password_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "services/security/secret_file.h"

namespace gyre::postgres {

PasswordFileCopy::PasswordFileCopy(const std::string& original) {
  struct stat info {};
  if (stat(original.c_str(), &info) != 0) return;
  const bool is_private = (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  // libpq is right to refuse one that anybody can change.
  if (is_private || (info.st_mode & S_IWOTH) != 0) return;
  const absl::StatusOr<std::string> text = SecretFile{"PGPASSFILE", original}.Read();
  if (!text.ok()) return;
  memory_.Reset(memfd_create("pgpass", MFD_CLOEXEC));
  if (memory_.valid() && fchmod(memory_.get(), S_IRUSR) == 0 &&
      std::cmp_equal(write(memory_.get(), text->data(), text->size()), text->size())) {
    path_ = absl::StrCat("/proc/self/fd/", memory_.get());
  }
}

}  // namespace gyre::postgres
