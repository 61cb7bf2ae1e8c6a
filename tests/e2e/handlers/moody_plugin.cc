// A plugin that the environment can spoil. MOODY_KIND renames a kind, and it makes the file that
// MOODY_LOADED names as soon as any of its code runs.
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "services/sdk/plugin.h"

namespace {

[[gnu::constructor]] void NoteLoading() {
  if (const char* path = std::getenv("MOODY_LOADED")) std::ofstream(path) << "loaded";
}

// The tests change this in the file, in place of compiling another edition.
const char* volatile edition = "edition one";

gyre::Task<gyre::Result> Handle(gyre::Job& job) {
  if (!job.payload().empty()) co_return gyre::Permanent("it takes no payload");
  co_return std::string(edition);
}

std::string Kind() {
  const char* const kind = std::getenv("MOODY_KIND");
  if (kind != nullptr && std::string_view(kind) == "throw") throw std::runtime_error("no mood");
  if (kind != nullptr && std::string_view(kind) == "throw 7") throw 7;
  return kind != nullptr ? kind : "moody";
}

}  // namespace

GYRE_PLUGIN({Kind(), Handle}, {"moody-too", Handle});
