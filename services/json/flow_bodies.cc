#include "services/json/flow_bodies.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/common/text.h"
#include "services/json/flow_fields.h"
#include "services/json/job_check.h"

namespace gyre {
namespace {

using nlohmann::json;

// Far more than the largest limit takes. A tree needs many times the memory of its text.
constexpr size_t kMaxBodyBytes = size_t{64} << 10;

template <typename Message>
using Setter = absl::Status (*)(const std::string&, Message&);

template <typename Message>
struct Field {
  const char* name;
  absl::Status (*read)(const json&, Message&);
};

absl::StatusOr<json> ParseObject(std::string_view body) {
  if (body.size() > kMaxBodyBytes) return absl::InvalidArgumentError("is over 64 KiB");
  // The parser would take a NUL for the end, and ignore the rest.
  if (body.find('\0') != std::string_view::npos || !IsUtf8(body)) {
    return absl::InvalidArgumentError("is not UTF-8 text");
  }
  std::set<std::string> seen;
  std::optional<std::string> repeated;
  const auto note = [&](int depth, json::parse_event_t event, json& name) {
    if (depth == 1 && event == json::parse_event_t::key &&
        !seen.insert(name.get<std::string>()).second) {
      repeated = name.get<std::string>();
    }
    return true;
  };
  try {
    json object = json::parse(body, note);
    if (!object.is_object()) return absl::InvalidArgumentError("must be one JSON object");
    if (repeated) return absl::InvalidArgumentError(Quoted(*repeated) + " is given twice");
    return object;
  } catch (const json::exception& error) {
    return absl::InvalidArgumentError("not valid JSON: " + ReasonInJsonError(error.what()));
  }
}

template <typename Message>
absl::Status Parse(std::string_view body, const std::vector<Field<Message>>& fields,
                   Message& message) {
  const absl::StatusOr<json> object = ParseObject(body);
  if (!object.ok()) return object.status();
  for (const auto& item : object->items()) {
    const auto field = std::ranges::find_if(
        fields, [&item](const Field<Message>& known) { return item.key() == known.name; });
    if (field == fields.end()) {
      const auto name = [](std::string* out, const Field<Message>& known) { *out += known.name; };
      return absl::InvalidArgumentError(absl::StrCat(
          "unknown field ", Quoted(item.key()), "; it takes ", absl::StrJoin(fields, ", ", name)));
    }
    if (const absl::Status read = field->read(item.value(), message); !read.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(item.key()), ": ", read.message()));
    }
  }
  return absl::OkStatus();
}

// Null is refused, unlike in a job: taken for absent, it would widen a limit or a pause.
template <typename Message, Setter<Message> Set>
absl::Status Text(const json& value, Message& message) {
  if (!value.is_string()) return absl::InvalidArgumentError("must be a string");
  return Set(value.get<std::string>(), message);
}

template <typename Message, Setter<Message> Set>
absl::Status Number(const json& value, Message& message) {
  if (!value.is_number()) return absl::InvalidArgumentError("must be a whole number");
  // JSON Schema counts 3.0 as an integer.
  const double number = value.get<double>();
  const bool whole = std::trunc(number) == number && std::abs(number) < 1e15;
  return Set(whole ? absl::StrCat(static_cast<int64_t>(number)) : value.dump(), message);
}

absl::Status ReadKinds(const json& value, v1::Limit& limit) {
  const auto is_text = [](const json& kind) { return kind.is_string(); };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_text)) {
    return absl::InvalidArgumentError("must be an array of strings");
  }
  for (const json& kind : value) limit.add_kinds(kind.get<std::string>());
  return absl::OkStatus();
}

absl::Status BothScopes() {
  return absl::InvalidArgumentError(R"(give "group" or "each_group", not both)");
}

absl::Status SetOnlyGroup(const std::string& group, v1::Limit& limit) {
  if (limit.each_group()) return BothScopes();
  limit.set_group(group);
  return absl::OkStatus();
}

absl::Status ReadEachGroup(const json& value, v1::Limit& limit) {
  if (!value.is_boolean()) return absl::InvalidArgumentError("must be true or false");
  if (!value.get<bool>()) return absl::OkStatus();
  if (limit.has_group()) return BothScopes();
  limit.set_each_group(true);
  return absl::OkStatus();
}

absl::Status ReadMaxAttempts(const json& value, v1::KindSettings& kind) {
  return value.is_string() ? Text<v1::KindSettings, SetKindMaxAttempts>(value, kind)
                           : Number<v1::KindSettings, SetKindMaxAttempts>(value, kind);
}

absl::Status SelectKind(const std::string& kind, v1::Selection& selection) {
  if (kind.empty()) return absl::InvalidArgumentError("is empty; leave it out to mean all kinds");
  selection.set_kind(kind);
  return absl::OkStatus();
}

absl::Status SelectGroup(const std::string& group, v1::Selection& selection) {
  selection.set_group(group);
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseLimit(std::string_view body, v1::Limit& limit) {
  return Parse<v1::Limit>(body,
                          {{"kinds", ReadKinds},
                           {"group", Text<v1::Limit, SetOnlyGroup>},
                           {"each_group", ReadEachGroup},
                           {"concurrency", Number<v1::Limit, SetConcurrency>},
                           {"rate", Text<v1::Limit, SetRate>},
                           {"burst", Number<v1::Limit, SetBurst>}},
                          limit);
}

absl::Status ParseGroupSettings(std::string_view body, v1::GroupSettings& group) {
  return Parse<v1::GroupSettings>(body, {{"weight", Number<v1::GroupSettings, SetWeight>}}, group);
}

absl::Status ParseKindSettings(std::string_view body, v1::KindSettings& kind) {
  return Parse<v1::KindSettings>(body,
                                 {{"max_attempts", ReadMaxAttempts},
                                  {"backoff", Text<v1::KindSettings, SetKindBackoff>},
                                  {"max_backoff", Text<v1::KindSettings, SetKindMaxBackoff>},
                                  {"timeout", Text<v1::KindSettings, SetKindTimeout>},
                                  {"max_crashes", Number<v1::KindSettings, SetKindMaxCrashes>}},
                                 kind);
}

absl::Status ParseSelection(std::string_view body, v1::Selection& selection) {
  return Parse<v1::Selection>(
      body,
      {{"kind", Text<v1::Selection, SelectKind>}, {"group", Text<v1::Selection, SelectGroup>}},
      selection);
}

}  // namespace gyre
