#include "services/security/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <span>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace gyre {
namespace {

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;
using Certificates = std::vector<Owned<X509, X509_free>>;

Owned<BIO, BIO_free> ReaderOf(const std::string& text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Otherwise OpenSSL would ask for a pass phrase on the terminal.
int NoPassPhrase(char*, int, int, void*) { return -1; }

// It empties this thread's queue of OpenSSL errors, which would confuse the next user.
absl::Status Fault(absl::string_view message) {
  ERR_clear_error();
  return absl::InvalidArgumentError(message);
}

absl::Status Unusable() {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  return Fault(absl::StrCat("OpenSSL refuses a certificate: ", reason ? reason : "unknown error"));
}

absl::StatusOr<Certificates> ParseCertificates(const std::string& text) {
  const auto reader = ReaderOf(text);
  Certificates certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassPhrase, nullptr)) {
    certificates.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Fault("a certificate is damaged or cut short");
  }
  if (certificates.empty()) return Fault("there is no certificate in PEM form");
  ERR_clear_error();
  return certificates;
}

absl::Status UseChain(SSL_CTX* context, const std::string& text) {
  const absl::StatusOr<Certificates> chain = ParseCertificates(text);
  if (!chain.ok()) return chain.status();
  if (SSL_CTX_use_certificate(context, chain->front().get()) != 1) return Unusable();
  for (const auto& issuer : std::span(*chain).subspan(1)) {
    if (SSL_CTX_add1_chain_cert(context, issuer.get()) != 1) return Unusable();
  }
  return absl::OkStatus();
}

absl::Status UseKey(SSL_CTX* context, const std::string& text) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(ReaderOf(text).get(), nullptr, NoPassPhrase, nullptr));
  if (key == nullptr) {
    return Fault(absl::StrContains(text, "ENCRYPTED")
                     ? "the key is encrypted; `openssl pkey` makes a copy that is not"
                     : "there is no whole private key in PEM form");
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    return Fault("the key does not match the certificate");
  }
  return absl::OkStatus();
}

absl::Status UseAuthorities(SSL_CTX* context, const std::string& text) {
  const absl::StatusOr<Certificates> authorities = ParseCertificates(text);
  if (!authorities.ok()) return authorities.status();
  for (const auto& authority : *authorities) {
    // The list of names lets a browser offer only certificates that will do.
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1 ||
        SSL_CTX_add_client_CA(context, authority.get()) != 1) {
      return Unusable();
    }
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  return absl::OkStatus();
}

}  // namespace

absl::Status UseTlsTexts(SSL_CTX* context, const TlsTexts& texts) {
  absl::Status status;
  if (!texts.certificate.empty()) status = UseChain(context, texts.certificate);
  if (status.ok() && !texts.key.empty()) status = UseKey(context, texts.key);
  if (status.ok() && !texts.authorities.empty()) {
    status = UseAuthorities(context, texts.authorities);
  }
  return status;
}

absl::Status CheckPaired(const std::string& certificate_path, const std::string& key_path) {
  if (certificate_path.empty() == key_path.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(key_path.empty() ? "--tls-cert needs --tls-key"
                                                     : "--tls-key needs --tls-cert");
}

absl::Status CheckIdentity(const SecretFile& certificate_file, const std::string& certificate,
                           const SecretFile& key_file, const std::string& key) {
  const auto use = [&](SSL_CTX* context) {
    const absl::Status fault = certificate_file.Annotate(UseChain(context, certificate));
    return fault.ok() ? key_file.Annotate(UseKey(context, key)) : fault;
  };
  return TlsContext::Custom(TlsContext::Side::kServer, use).status();
}

absl::Status CheckAuthorities(const SecretFile& file, const std::string& authorities) {
  return file.Annotate(ServerContextFor({.authorities = authorities}).status());
}

absl::StatusOr<TlsContext> ServerContextFor(const TlsTexts& texts) {
  return TlsContext::Custom(TlsContext::Side::kServer,
                            [&texts](SSL_CTX* context) { return UseTlsTexts(context, texts); });
}

absl::StatusOr<absl::Time> ExpiryOf(const std::string& certificate) {
  const absl::StatusOr<Certificates> chain = ParseCertificates(certificate);
  if (!chain.ok()) return chain.status();
  std::tm time{};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(chain->front().get()), &time) != 1) return Unusable();
  return absl::FromTM(time, absl::UTCTimeZone());
}

}  // namespace gyre
