#include "services/builtins/pbkdf2.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr std::array<std::string_view, 5> kFields = {"password", "salt", "iterations", "length",
                                                     "digest"};
constexpr uint64_t kMaxLength = 1024;
// Iterations times blocks of output: a few seconds of one thread.
constexpr uint64_t kMaxRounds = 5'000'000;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsCount(const nlohmann::json& value, uint64_t most) {
  if (!value.is_number()) return false;
  const double number = value.get<double>();
  return std::trunc(number) == number && number >= 1 && number <= static_cast<double>(most);
}

const EVP_MD* DigestNamed(const nlohmann::json& name) {
  if (name == "sha1") return EVP_sha1();
  if (name == "sha256") return EVP_sha256();
  return name == "sha512" ? EVP_sha512() : nullptr;
}

}  // namespace

absl::StatusOr<std::string> Pbkdf2(std::string_view json) {
  nlohmann::json request = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!request.is_object()) {
    return Invalid("the payload must be a JSON object with password, salt, iterations, length and ",
                   "digest");
  }
  for (const auto& field : request.items()) {
    if (std::ranges::find(kFields, field.key()) == kFields.end()) {
      return Invalid("the payload has an unknown field, ", Quoted(field.key()));
    }
  }
  if (!request["password"].is_string()) return Invalid("password must be a string");
  if (!request["salt"].is_string()) return Invalid("salt must be a string");
  if (!IsCount(request["iterations"], kMaxRounds)) {
    return Invalid("iterations must be an integer from 1 to ", kMaxRounds);
  }
  if (!IsCount(request["length"], kMaxLength)) {
    return Invalid("length must be an integer from 1 to ", kMaxLength);
  }
  const EVP_MD* digest = DigestNamed(request["digest"]);
  if (digest == nullptr) return Invalid("digest must be sha1, sha256 or sha512");

  const auto& password = request["password"].get_ref<const std::string&>();
  const auto& salt = request["salt"].get_ref<const std::string&>();
  const int iterations = request["iterations"];
  const int length = request["length"];
  const uint64_t blocks = (length - 1) / EVP_MD_get_size(digest) + 1;
  if (blocks * iterations > kMaxRounds) {
    return Invalid(iterations, " iterations for each of ", blocks,
                   " blocks of output is over the limit of ", kMaxRounds, " in all");
  }
  std::string key(length, '\0');
  if (PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()),
                        reinterpret_cast<const unsigned char*>(salt.data()),
                        static_cast<int>(salt.size()), iterations, digest, length,
                        reinterpret_cast<unsigned char*>(key.data())) != 1) {
    return absl::InternalError("OpenSSL could not derive the key");
  }
  return absl::BytesToHexString(key);
}

}  // namespace gyre
