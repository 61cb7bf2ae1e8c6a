#include "services/common/text.h"

#include <utf8.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace gyre {
namespace {

constexpr size_t kMaxQuotedBytes = 80;

bool IsControl(char32_t character) {
  return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

void AppendEscaped(std::string_view bytes, std::string& out) {
  for (const char byte : bytes) {
    switch (byte) {
      case '\n':
        out += "\\n";
        break;
      case '\r':
        out += "\\r";
        break;
      case '\t':
        out += "\\t";
        break;
      default:
        absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(byte));
    }
  }
}

void AppendUtf8(std::string_view text, std::string& out) {
  for (const char* next = text.begin(); next != text.end();) {
    const char* const start = next;
    if (IsControl(utf8::unchecked::next(next))) {
      AppendEscaped({start, next}, out);
    } else {
      out.append(start, next);
    }
  }
}

std::string ReplaceInvalid(std::string_view text) {
  std::string out;
  while (true) {
    const size_t valid = utf8::find_invalid(text.begin(), text.end()) - text.begin();
    out.append(text.substr(0, valid));
    if (valid == text.size()) return out;
    out += "\uFFFD";
    text.remove_prefix(valid + 1);
  }
}

bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

// The most that a character has beside its first byte.
constexpr size_t kMaxContinuation = 3;

}  // namespace

std::string FrontAsUtf8(std::string_view text, size_t max_bytes) {
  std::string front =
      ReplaceInvalid(text.substr(0, std::min(text.size(), max_bytes) + kMaxContinuation));
  size_t size = std::min(front.size(), max_bytes);
  while (size < front.size() && ContinuesCharacter(front[size])) --size;
  front.resize(size);
  return front;
}

std::string BackAsUtf8(std::string_view text, size_t max_bytes) {
  size_t start = text.size() - std::min(text.size(), max_bytes);
  for (const size_t limit = std::min(start + kMaxContinuation, text.size());
       start > 0 && start < limit && ContinuesCharacter(text[start]);) {
    ++start;
  }
  const std::string back = ReplaceInvalid(text.substr(start));
  start = back.size() - std::min(back.size(), max_bytes);
  while (start < back.size() && ContinuesCharacter(back[start])) ++start;
  return back.substr(start);
}

bool IsUtf8(std::string_view text) {
  return utf8::is_valid(std::ranges::find_if_not(text, absl::ascii_isascii), text.end());
}

std::string Printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const size_t valid = utf8::find_invalid(text.begin(), text.end()) - text.begin();
    AppendUtf8(text.substr(0, valid), out);
    const std::string_view stray = text.substr(valid, 1);
    AppendEscaped(stray, out);
    text.remove_prefix(valid + stray.size());
  }
  return out;
}

std::string Quoted(std::string_view text) {
  return absl::StrFormat("\"%s%s\"", Printable(text.substr(0, kMaxQuotedBytes)),
                         text.size() > kMaxQuotedBytes ? "..." : "");
}

}  // namespace gyre
