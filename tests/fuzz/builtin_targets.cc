// The payloads of built-in kinds.

#include "absl/strings/ascii.h"
#include "services/builtins/gzip.h"
#include "services/builtins/pbkdf2.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

// Whatever is compressed comes back, and nothing comes back that is over the limit.
bool GunzipPayload(const std::string& input) {
  constexpr size_t kMaxBytes = 100'000;
  const absl::StatusOr<std::string> again = Gunzip(Gzip(input).value(), input.size());
  Require(again.ok() && *again == input);
  const absl::StatusOr<std::string> bytes = Gunzip(input, kMaxBytes);
  if (!Accepted(bytes.status())) return false;
  Require(bytes->size() <= kMaxBytes);
  return true;
}

// Whether it has four digits in a row, or an exponent.
bool MayHaveLargeNumber(const std::string& input) {
  int digits = 0;
  for (const char each : input) {
    if (digits > 0 && absl::ascii_tolower(each) == 'e') return true;
    digits = absl::ascii_isdigit(each) ? digits + 1 : 0;
    if (digits == 4) return true;
  }
  return false;
}

bool Pbkdf2Payload(const std::string& input) {
  // The kind allows seconds of work, which libFuzzer would take for a hang.
  if (MayHaveLargeNumber(input)) return false;
  const absl::StatusOr<std::string> key = Pbkdf2(input);
  if (!Accepted(key.status())) return false;
  Require(!key->empty() && key->find_first_not_of("0123456789abcdef") == key->npos);
  return true;
}

}  // namespace

FuzzTargetsByName BuiltinTargets() {
  return {
      {"gunzip", {GunzipPayload, Gzip("one, one, one").value() + Gzip("two").value()}},
      {"pbkdf2",
       {Pbkdf2Payload,
        R"({"password":"a","salt":"b","iterations":2,"length":21,"digest":"sha1"})"}},
  };
}

}  // namespace gyre
