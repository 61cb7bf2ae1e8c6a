// The settings of `gyre serve`, each stated once for its flag, variable and key. All are public.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "services/supervisor/fleet/options.h"

namespace gyre {

inline constexpr char kDefaultListen[] = "127.0.0.1:7420";

struct ServeSettings : SupervisorOptions {
  bool insecure = false;
};

struct Setting {
  enum class Form { kValue, kFile, kList, kSwitch };

  // The flag, without its dashes.
  const char* name;
  const char* value_name;
  const char* fallback;
  const char* help;
  // Called for each item of a list. The error completes "--flag: ...".
  absl::Status (*read)(const std::string& text, ServeSettings& settings);
  Form form = Form::kValue;
};

std::span<const Setting> Settings();

// A reader's error: `text` is not what is `wanted`.
absl::Status Wrong(const std::string& text, const std::string& wanted);

struct GivenSetting {
  // One, unless the setting is a list.
  std::vector<std::string> texts;
  // Where the user put it, for error messages.
  std::string source;
};

// By the setting's name.
using GivenSettings = std::map<std::string, GivenSetting>;

struct Given {
  GivenSettings settings;
  // The config file's [kinds.NAME] tables, by the kind's name.
  std::map<std::string, GivenSettings> kinds;
};

// Checks what was given and fills in the rest, except the program. It may look up host names.
absl::StatusOr<SupervisorOptions> ReadSettings(const Given& given);

}  // namespace gyre
