#include "services/replay/point.h"

#include <openssl/sha.h>

#include <cstddef>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/sdk/job.h"

namespace gyre::replay {
namespace {

constexpr size_t kMaxNameBytes = 256;
constexpr size_t kDigestBytes = 16;

std::string LabelWith(const Point& point, const std::string& name) {
  const std::string verb(point.verb);
  std::string label = absl::StrCat(verb, ":", name, "#", point.occurrence);
  if (label.size() <= kMaxNameBytes) return label;
  return absl::StrCat(verb, ":", absl::BytesToHexString(Digest(name)), "#", point.occurrence);
}

}  // namespace

std::string Point::Label() const { return LabelWith(*this, name); }

bool Point::HasLabel(std::string_view label) const {
  if (label.empty()) return false;
  return label == Label() || (!was.empty() && label == LabelWith(*this, was));
}

std::string Point::Describe() const {
  if (verb == "wait") return "the wait for the child at entry " + name;
  std::string text(verb);
  if (!name.empty()) absl::StrAppend(&text, " \"", Printable(name), "\"");
  if (occurrence > 0) absl::StrAppend(&text, " (number ", occurrence + 1, " of that name)");
  return text;
}

std::string_view VerbOf(v1::EntryType type) {
  switch (type) {
    case v1::ENTRY_TYPE_STEP:
      return "step";
    case v1::ENTRY_TYPE_SLEEP:
      return "sleep";
    case v1::ENTRY_TYPE_RECEIVE:
      return "receive";
    case v1::ENTRY_TYPE_FIRST:
      return "first";
    case v1::ENTRY_TYPE_CHILD:
      return "child";
    case v1::ENTRY_TYPE_SIGNAL:
      return "signal";
    case v1::ENTRY_TYPE_CANCEL:
      return "cancel";
    default:
      return "entry";
  }
}

Point PointOf(const v1::Entry& entry) {
  return {.verb = VerbOf(entry.type()), .name = entry.name(), .occurrence = entry.occurrence()};
}

absl::Status CheckEntryName(std::string_view verb, std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && IsUtf8(name)) return absl::OkStatus();
  return Permanent(absl::StrCat("the name of a ", std::string(verb), " must be 1 to ",
                                kMaxNameBytes, " bytes of UTF-8, which ", Quoted(name), " is not"));
}

std::string Digest(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  return {reinterpret_cast<const char*>(digest), kDigestBytes};
}

}  // namespace gyre::replay
