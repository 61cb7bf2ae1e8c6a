#include "services/common/error_cause.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace gyre {
namespace {

bool IsDigit(char c) { return absl::ascii_isdigit(c); }
bool IsHex(char c) { return absl::ascii_isxdigit(c); }
bool IsAlphanumeric(char c) { return absl::ascii_isalnum(c); }
bool IsOneOf(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool IsInAddress(char c) { return IsAlphanumeric(c) || IsOneOf(c, "._+-@"); }

std::string_view Front(std::string_view text, bool (*belongs)(char)) {
  return text.substr(0, std::ranges::find_if_not(text, belongs) - text.begin());
}

// Some of its groups may happen to have no digit.
bool StartsWithUuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return text.size() >= kShape.size() &&
         std::ranges::equal(kShape, text.substr(0, kShape.size()),
                            [](char shape, char c) { return shape == '-' ? c == '-' : IsHex(c); });
}

// 1.5, 10.0.0.7:80 and 2030-01-31T09:00:00 are each one.
void AddPlaceholder(std::string& cause) {
  const size_t size = cause.size();
  const bool goes_on = size >= 2 && cause[size - 2] == '#' && IsOneOf(cause.back(), ".,:-");
  if (goes_on) cause.pop_back();
  if (!cause.ends_with('#')) cause += '#';
}

void AddWord(std::string_view word, std::string& cause) {
  const std::string_view letters = Front(word, [](char c) { return absl::ascii_isalpha(c); });
  const bool is_hex = std::ranges::all_of(word, IsHex);
  if (letters == word && (!is_hex || word.size() < 8)) {
    cause += word;
    return;
  }
  // Of "order17", the name stays.
  if (!is_hex && std::ranges::all_of(word.substr(letters.size()), IsDigit)) cause += letters;
  AddPlaceholder(cause);
}

// `run` starts with a letter or a digit, and is all that could belong to one address.
void AddRun(std::string_view run, std::string& cause) {
  const size_t end =
      std::ranges::find_if(run.rbegin(), run.rend(), IsAlphanumeric).base() - run.begin();
  if (const size_t at = run.find('@'); at < end && run.find('.', at) < end) {
    AddPlaceholder(cause);
    run.remove_prefix(end);
  }
  while (!run.empty()) {
    const std::string_view word =
        StartsWithUuid(run) ? run.substr(0, 36) : Front(run, IsAlphanumeric);
    if (word.empty()) {
      cause += run.front();
    } else {
      word.find('-') == std::string_view::npos ? AddWord(word, cause) : AddPlaceholder(cause);
    }
    run.remove_prefix(std::max<size_t>(word.size(), 1));
  }
}

}  // namespace

std::string CauseOf(std::string_view error) {
  std::string cause;
  while (!error.empty()) {
    if (IsAlphanumeric(error.front())) {
      const std::string_view run = Front(error, IsInAddress);
      AddRun(run, cause);
      error.remove_prefix(run.size());
    } else {
      cause += error.front();
      error.remove_prefix(1);
    }
  }
  return cause;
}

}  // namespace gyre
