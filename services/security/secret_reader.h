// Turns a server's files of tokens and certificates into its Secrets, and follows their changes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "services/security/secret_file.h"

namespace gyre {

// Each is empty if the server does without.
struct SecretPaths {
  bool any_tokens() const { return !tokens.empty() || !admin_tokens.empty(); }

  std::string certificate;
  std::string key;
  std::string authorities;
  std::string tokens;
  std::string admin_tokens;
};

// Its methods block. One thread at a time may call them.
class SecretReader {
 public:
  // Fails unless every file is good.
  static absl::StatusOr<SecretReader> Open(const SecretPaths& paths);

  const internal::Secrets& secrets() const { return secrets_; }

  // Reads the files again, by name, and returns whether the secrets have changed. A change counts
  // once two calls in a row have seen it, since half a token would pass for a whole one. A file
  // that has turned bad is logged, once, and what it last held stays in force.
  bool Refresh();

 private:
  using Files = std::vector<SecretFile>;
  using Texts = std::vector<std::string>;

  // Files that stand or fall together.
  struct Source {
    absl::StatusOr<Texts> Read() const;

    Files files;
    // Leaves the secrets as they are if it fails.
    absl::Status (*apply)(const Files&, const Texts&, internal::Secrets&);
    absl::StatusOr<Texts> seen = Texts();
    absl::StatusOr<Texts> last_tried = Texts();
  };

  SecretReader() = default;

  absl::Status Apply(Source& source);

  std::vector<Source> sources_;
  internal::Secrets secrets_;
};

}  // namespace gyre
