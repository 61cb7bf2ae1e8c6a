// Writes JSON without building a tree, since `submit --file` prints an object for every job. Any
// thread may use this.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gyre {

// Appends `text` as a JSON string. With `ascii`, whatever is not printable ASCII is escaped.
void AppendJsonString(std::string_view text, bool ascii, std::string& out);

inline constexpr size_t kAllBytes = SIZE_MAX;

// An object whose fields keep their order. It is all ASCII, so it cannot steer a terminal.
class JsonObject {
 public:
  JsonObject& Text(std::string_view name, std::string_view text);
  // Writes text if `bytes` are UTF-8, and otherwise the field NAME_base64.
  // Of more than `max_bytes`, it writes the start, and their number as NAME_bytes.
  JsonObject& Bytes(std::string_view name, std::string_view bytes, size_t max_bytes = kAllBytes);
  JsonObject& Null(std::string_view name);
  JsonObject& Integer(std::string_view name, uint64_t value);
  JsonObject& Signed(std::string_view name, int64_t value);
  JsonObject& Number(std::string_view name, double value);
  // A number that is written without a fraction if it is whole.
  JsonObject& Amount(std::string_view name, double value);
  JsonObject& Bool(std::string_view name, bool value);
  JsonObject& Texts(std::string_view name, const std::vector<std::string>& texts);
  // To six significant digits.
  JsonObject& Numbers(std::string_view name, const std::vector<double>& numbers);
  JsonObject& Object(std::string_view name, const JsonObject& object);
  JsonObject& Objects(std::string_view name, const std::vector<JsonObject>& objects);

  // The object and a newline.
  std::string Line() const { return '{' + fields_ + "}\n"; }

 private:
  std::string& StartField(std::string_view name);

  std::string fields_;
};

template <typename Items, typename Writer>
std::vector<JsonObject> EachAsJson(const Items& items, Writer write) {
  std::vector<JsonObject> objects(items.size());
  std::ranges::transform(items, objects.begin(), write);
  return objects;
}

}  // namespace gyre
