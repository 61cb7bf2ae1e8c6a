#include "tools/gyre/serve/sources.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kMaxFileBytes = size_t{1} << 20;

// Empty if it is of a type that no setting of that form takes.
std::optional<Texts> AsTexts(const toml::node& node, Setting::Form form) {
  if (const auto* text = node.as_string()) return Texts{text->get()};
  if (const auto* number = node.as_integer(); number && form == Setting::Form::kValue) {
    return Texts{std::to_string(number->get())};
  }
  if (const auto* on = node.as_boolean(); on && form == Setting::Form::kSwitch) {
    return Texts{on->get() ? "true" : "false"};
  }
  if (!node.is_array() || form != Setting::Form::kList) return {};
  Texts items;
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return {};
    items.push_back(item.as_string()->get());
  }
  return items;
}

const char* Expected(Setting::Form form) {
  if (form == Setting::Form::kSwitch) return "true or false";
  if (form == Setting::Form::kFile) return "a string";
  return form == Setting::Form::kList ? "a list of strings" : "a string or a whole number";
}

absl::StatusOr<toml::table> ParseFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), text.size()).gcount());
  if (text.size() > kMaxFileBytes) {
    return absl::InvalidArgumentError(Printable(path) +
                                      " is over 1 MiB, too large for a config file");
  }
  if (!file.eof()) return FileError("cannot read the config file " + Printable(path));
  if (!IsUtf8(text) || text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(Printable(path) + " is not UTF-8 text; save it as UTF-8");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(absl::StrCat(Printable(path), ":", error.source().begin.line,
                                                   ": ", Printable(error.description())));
  }
}

std::string NameOf(const std::string& key) { return absl::StrReplaceAll(key, {{"_", "-"}}); }

std::string Where(const std::string& path, const toml::node& node, const std::string& key) {
  return absl::StrCat(Printable(path), ":", node.source().begin.line, ": ", Printable(key));
}

absl::Status Add(const std::string& name, const toml::node& node, Setting::Form form,
                 const std::string& source, GivenSettings& given) {
  const std::optional<Texts> texts = AsTexts(node, form);
  if (!texts) return absl::InvalidArgumentError(source + " must be " + Expected(form));
  if (!given.insert({name, {*texts, source}}).second) {
    return absl::InvalidArgumentError(source + " is given twice, in two spellings");
  }
  return absl::OkStatus();
}

// TOML reads [kinds.mail.send] as a table within a table, so their names are joined again.
absl::Status AddKind(const std::string& path, const std::string& kind, const toml::node& node,
                     Given& given) {
  if (!node.is_table()) {
    return absl::InvalidArgumentError(Where(path, node, "kinds." + kind) +
                                      " must be a table, such as [kinds.NAME]");
  }
  absl::Status status;
  for (const auto& [toml_key, child] : *node.as_table()) {
    const std::string key(toml_key.str());
    const std::string dotted = absl::StrCat(kind, ".", key);
    status.Update(child.is_table() ? AddKind(path, dotted, child, given)
                                   : Add(NameOf(key), child, Setting::Form::kValue,
                                         Where(path, child, "kinds." + dotted), given.kinds[kind]));
  }
  return status;
}

absl::StatusOr<Given> ReadFile(const std::string& path) {
  const absl::StatusOr<toml::table> table = ParseFile(path);
  if (!table.ok()) return table.status();
  Given given;
  absl::Status status;
  for (const auto& [toml_key, node] : *table) {
    const std::string key(toml_key.str());
    const std::string source = Where(path, node, key);
    const auto setting = std::ranges::find(Settings(), NameOf(key), &Setting::name);
    if (key == "kinds" && node.is_table()) {
      for (const auto& [kind, policy] : *node.as_table()) {
        status.Update(AddKind(path, std::string(kind.str()), policy, given));
      }
    } else if (setting != Settings().end() && key != "config") {
      status.Update(Add(setting->name, node, setting->form, source, given.settings));
    } else {
      return absl::InvalidArgumentError(source + " is not a setting; see `gyre serve --help`");
    }
  }
  if (!status.ok()) return status;
  return given;
}

}  // namespace

absl::StatusOr<Given> AddEnvironmentAndFile(GivenSettings flags) {
  for (const Setting& setting : Settings()) {
    const std::string variable =
        "GYRE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(setting.name, {{"-", "_"}}));
    const char* text = std::getenv(variable.c_str());
    if (text == nullptr || *text == '\0') continue;
    Texts texts = {text};
    if (setting.form == Setting::Form::kList) texts = absl::StrSplit(text, ',', absl::SkipEmpty());
    flags.insert({setting.name, {texts, variable}});
  }
  absl::StatusOr<Given> given =
      flags.contains("config") ? ReadFile(flags.at("config").texts.front()) : Given();
  if (!given.ok()) return given;
  flags.merge(given->settings);
  given->settings = std::move(flags);
  return given;
}

}  // namespace gyre
