#include "tools/gyre/serve/places.h"

#include <netdb.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"
#include "services/store/postgres/url.h"

namespace gyre {

absl::Status ReadAddress(const std::string& text, Address& address) {
  if (const auto literal = Address::Parse(text); literal.ok() && literal->family() != AF_UNIX) {
    address = *literal;
    return absl::OkStatus();
  }
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  uint32_t port = 0;
  if (parts.size() != 2 || parts[0].empty() || !absl::SimpleAtoi(parts[1], &port) || port > 65535) {
    return Wrong(text, "HOST:PORT, such as 127.0.0.1:7420 or [::1]:7420, with a port up to 65535");
  }
  const addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(parts[0].c_str(), parts[1].c_str(), &hints, &found)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot look up ", Quoted(parts[0]), ": ", gai_strerror(error)));
  }
  address = Address(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return absl::OkStatus();
}

absl::Status ReadAdvertised(const std::string& text, ServeSettings& settings) {
  if (text.empty()) return absl::OkStatus();
  const bool has_port = absl::StrContains(text, "]:") || std::ranges::count(text, ':') == 1;
  const bool bare_ipv6 = absl::StrContains(text, ':') && !text.starts_with('[');
  return ReadAddress(has_port    ? text
                     : bare_ipv6 ? "[" + text + "]:0"
                                 : text + ":0",
                     settings.advertised);
}

absl::Status ReadAllowedHosts(const std::string& text, ServeSettings& settings) {
  for (const absl::string_view given : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(given));
    if (name.find_first_of(":/*") != std::string::npos) {
      return Wrong(name, "a host's name alone, with no port, scheme or wildcard");
    }
    settings.allowed_hosts.push_back(name);
  }
  return absl::OkStatus();
}

absl::Status ReadStore(const std::string& text, ServeSettings& settings) {
  // A secret that was saved in a file often ends in a newline.
  if (const std::string url(absl::StripAsciiWhitespace(text)); IsPostgresUrl(url)) {
    if (!IsUtf8(url)) return absl::InvalidArgumentError("the URL is not in UTF-8");
    settings.kernel.set_store(url);
    return DescribePostgresUrl(url).status();
  }
  if (MayHoldPassword(text)) {
    return absl::InvalidArgumentError(
        "a store is a folder, or a URL that starts with postgresql://");
  }
  if (text.empty() || !IsUtf8(text) || absl::StrContains(text, '\0')) {
    return Wrong(text, "a folder's name in UTF-8");
  }
  settings.kernel.set_store(text);
  return absl::OkStatus();
}

}  // namespace gyre
