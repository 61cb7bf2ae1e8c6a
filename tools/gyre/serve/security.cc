#include "tools/gyre/serve/security.h"

#include <optional>
#include <string>

#include "services/common/log.h"
#include "services/security/certificates.h"

namespace gyre {
namespace {

bool IsLoopback(const Address& address) {
  const std::string host = address.host();
  return host == "::1" || host.starts_with("127.") || host.starts_with("::ffff:127.");
}

std::optional<Address> BeyondLoopback(const SupervisorOptions& options) {
  for (const Address& address : {options.grpc_address, options.http_address}) {
    if (!IsLoopback(address)) return address;
  }
  return std::nullopt;
}

}  // namespace

absl::Status CheckSecurity(const ServeSettings& settings) {
  const SecretPaths& paths = settings.secret_paths;
  if (absl::Status half = CheckPaired(paths.certificate, paths.key); !half.ok()) return half;
  if (!paths.authorities.empty() && paths.certificate.empty()) {
    return absl::InvalidArgumentError("--tls-ca (GYRE_TLS_CA) needs --tls-cert and --tls-key");
  }
  const std::optional<Address> open = BeyondLoopback(settings);
  if (!open || settings.insecure || paths.any_tokens() || !paths.authorities.empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      open->ToString() +
      " is open to other machines, and nothing checks who calls; add --token-file or --tls-ca, or "
      "--insecure if you trust everyone who can reach it");
}

void WarnOfExposedTokens(const SupervisorOptions& options) {
  const SecretPaths& paths = options.secret_paths;
  if (paths.any_tokens() && paths.certificate.empty() && BeyondLoopback(options)) {
    LogWarning("tokens will cross the network unencrypted; --tls-cert and --tls-key prevent that");
  }
}

}  // namespace gyre
