#include "tools/gyre/client/credentials.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/security/secret_file.h"
#include "services/security/tokens.h"
#include "tools/gyre/client/system_authorities.h"

namespace gyre {
namespace {

std::string Variable(const char* name) {
  const char* const text = std::getenv(name);
  return text == nullptr ? "" : text;
}

absl::Status Read(const SecretFile& file, std::string& text) {
  const absl::StatusOr<std::string> read = file.Read();
  text = read.value_or("");
  return read.status();
}

}  // namespace

ClientCredentials ClientCredentials::FromEnvironment() {
  // A token that came from a file often brings its line's end along.
  return {.token = std::string(absl::StripAsciiWhitespace(Variable("GYRE_TOKEN"))),
          .tls = Variable("GYRE_TLS"),
          .authorities_path = Variable("GYRE_TLS_CA"),
          .certificate_path = Variable("GYRE_TLS_CERT"),
          .key_path = Variable("GYRE_TLS_KEY"),
          .server_name = Variable("GYRE_TLS_SERVER_NAME")};
}

bool ClientCredentials::uses_tls() const {
  bool on = false;
  return (absl::SimpleAtob(tls, &on) && on) || !authorities_path.empty() ||
         !certificate_path.empty() || !server_name.empty();
}

absl::StatusOr<TlsTexts> ClientCredentials::Load() const {
  if (const absl::Status fault = CheckToken(token); !fault.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("the token in GYRE_TOKEN ", fault.message()));
  }
  if (bool on = false; !tls.empty() && !absl::SimpleAtob(tls, &on)) {
    return absl::InvalidArgumentError("GYRE_TLS: " + Quoted(tls) + " is not true or false");
  }
  absl::Status status = CheckPaired(certificate_path, key_path);
  TlsTexts texts;
  if (status.ok() && !certificate_path.empty()) {
    const SecretFile certificate{"--tls-cert", certificate_path};
    const SecretFile key{"--tls-key", key_path};
    status.Update(Read(certificate, texts.certificate));
    status.Update(Read(key, texts.key));
    status.Update(CheckIdentity(certificate, texts.certificate, key, texts.key));
  }
  if (!authorities_path.empty()) {
    const SecretFile authorities{"--tls-ca", authorities_path};
    status.Update(Read(authorities, texts.authorities));
    status.Update(CheckAuthorities(authorities, texts.authorities));
  } else if (uses_tls()) {
    texts.authorities = AuthoritiesOfEnvironment();
  }
  if (!status.ok()) return status;
  return texts;
}

}  // namespace gyre
