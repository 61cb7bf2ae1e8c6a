#include "tools/gyre/client/system_authorities.h"

#include <glob.h>
#include <openssl/x509.h>

#include <cstddef>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "services/security/secret_file.h"

namespace gyre {

std::string AuthoritiesOfEnvironment() {
  const char* const file = std::getenv(X509_get_default_cert_file_env());
  const char* const folders = std::getenv(X509_get_default_cert_dir_env());
  if (file == nullptr && folders == nullptr) return "";
  const char* const grpcs_own = std::getenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH");
  if (grpcs_own != nullptr && *grpcs_own != '\0') return "";

  std::string authorities;
  // Like OpenSSL, it passes over what it cannot read.
  const auto add = [&authorities](const char* path) {
    const absl::StatusOr<std::string> text = SecretFile{"", path}.Read();
    if (text.ok()) absl::StrAppend(&authorities, *text, "\n");
  };
  add(file != nullptr ? file : X509_get_default_cert_file());
  const std::string list = folders != nullptr ? folders : X509_get_default_cert_dir();
  for (const absl::string_view folder : absl::StrSplit(list, ':', absl::SkipEmpty())) {
    // The names that `openssl rehash` gives.
    glob_t found{};
    glob(absl::StrCat(folder, "/????????.[0-9]").c_str(), 0, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; ++i) add(found.gl_pathv[i]);
    globfree(&found);
  }
  return authorities;
}

}  // namespace gyre
