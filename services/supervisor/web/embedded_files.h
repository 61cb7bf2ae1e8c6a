// The files of this folder that are compiled into the binary. embed.sh writes the definition.
#pragma once

#include <string_view>
#include <vector>

namespace gyre {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

std::vector<EmbeddedFile> EmbeddedFiles();

}  // namespace gyre
