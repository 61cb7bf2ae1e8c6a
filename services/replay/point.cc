#include "services/replay/point.h"

#include <openssl/sha.h>

#include <cstddef>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"
#include "services/sdk/job.h"

namespace gyre::replay {
namespace {

constexpr size_t kDigestBytes = 16;

std::string LabelWith(const Point& point, const std::string& name) {
  const std::string verb(point.verb);
  std::string label = absl::StrCat(verb, ":", name, "#", point.occurrence);
  if (label.size() <= kMaxEntryNameBytes) return label;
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

Point PointOf(const v1::Entry& entry) {
  return {.verb = TypeName(entry.type()), .name = entry.name(), .occurrence = entry.occurrence()};
}

absl::Status CheckEntryName(std::string_view verb, std::string_view name) {
  if (!name.empty() && name.size() <= kMaxEntryNameBytes && IsUtf8(name)) return absl::OkStatus();
  return Permanent(absl::StrCat("the name of a ", std::string(verb), " must be 1 to ",
                                kMaxEntryNameBytes, " bytes of UTF-8, which ", Quoted(name),
                                " is not"));
}

std::string Digest(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  return {reinterpret_cast<const char*>(digest), kDigestBytes};
}

}  // namespace gyre::replay
