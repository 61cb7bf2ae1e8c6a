#include "services/security/secret_reader.h"

#include <utility>

#include "absl/time/clock.h"
#include "services/common/log.h"
#include "services/security/certificates.h"
#include "services/security/tokens.h"

namespace gyre {
namespace {

using Files = std::vector<SecretFile>;
using Texts = std::vector<std::string>;
using internal::Secrets;

absl::Status ApplyIdentity(const Files& files, const Texts& texts, Secrets& secrets) {
  if (absl::Status fault = CheckIdentity(files[0], texts[0], files[1], texts[1]); !fault.ok()) {
    return fault;
  }
  // No more than a warning, since this machine's clock may be what is wrong.
  if (const auto expiry = ExpiryOf(texts[0]); expiry.ok() && *expiry < absl::Now()) {
    LogWarning("the certificate has expired, so clients will refuse it", {{"file", files[0].path}});
  }
  secrets.set_certificate(texts[0]);
  secrets.set_key(texts[1]);
  return absl::OkStatus();
}

absl::Status ApplyAuthorities(const Files& files, const Texts& texts, Secrets& secrets) {
  absl::Status fault = CheckAuthorities(files[0], texts[0]);
  if (fault.ok()) secrets.set_authorities(texts[0]);
  return fault;
}

template <bool Admin>
absl::Status ApplyTokens(const Files& files, const Texts& texts, Secrets& secrets) {
  const absl::StatusOr<Texts> digests = ParseTokenFile(texts[0]);
  if (!digests.ok()) return files[0].Annotate(digests.status());
  (Admin ? secrets.mutable_admin_token_digests() : secrets.mutable_token_digests())
      ->Assign(digests->begin(), digests->end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SecretReader> SecretReader::Open(const SecretPaths& paths) {
  SecretReader reader;
  reader.sources_ = {
      {{{"--tls-cert", paths.certificate}, {"--tls-key", paths.key}}, ApplyIdentity},
      {{{"--tls-ca", paths.authorities}}, ApplyAuthorities},
      {{{"--token-file", paths.tokens}}, ApplyTokens<false>},
      {{{"--admin-token-file", paths.admin_tokens}}, ApplyTokens<true>},
  };
  std::erase_if(reader.sources_, [](const Source& source) { return source.files[0].path.empty(); });
  for (Source& source : reader.sources_) {
    source.seen = source.Read();
    if (absl::Status fault = reader.Apply(source); !fault.ok()) return fault;
  }
  return reader;
}

bool SecretReader::Refresh() {
  bool changed = false;
  for (Source& source : sources_) {
    const absl::StatusOr<Texts> before = std::exchange(source.seen, source.Read());
    if (source.seen != before || source.seen == source.last_tried) continue;
    if (const absl::Status fault = Apply(source); fault.ok()) {
      LogInfo("a file has changed, and is in use", {{"file", source.files[0].path}});
      changed = true;
    } else {
      LogError("a file has turned bad; what it last held stays in force",
               {{"cause", std::string(fault.message())}});
    }
  }
  return changed;
}

absl::Status SecretReader::Apply(Source& source) {
  source.last_tried = source.seen;
  if (!source.seen.ok()) return source.seen.status();
  return source.apply(source.files, *source.seen, secrets_);
}

absl::StatusOr<Texts> SecretReader::Source::Read() const {
  Texts texts;
  for (const SecretFile& file : files) {
    absl::StatusOr<std::string> text = file.Read();
    if (!text.ok()) return text.status();
    texts.push_back(*std::move(text));
  }
  return texts;
}

}  // namespace gyre
