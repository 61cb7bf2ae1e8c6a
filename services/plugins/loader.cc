#include "services/plugins/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "services/sdk/plugin.h"

namespace gyre {
namespace {

constexpr size_t kMaxAbiBytes = 200;

template <typename... Pieces>
absl::Status Refusal(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

std::optional<std::string> AbiIn(Elf* elf) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return std::nullopt;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) break;
    const char* const name = elf_strptr(elf, names, header.sh_name);
    if (name == nullptr || std::string_view(name) != GYRE_INTERNAL_ABI_SECTION) continue;
    const Elf_Data* const data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) break;
    const auto* const text = static_cast<const char*>(data->d_buf);
    return std::string(text, strnlen(text, std::min(data->d_size, kMaxAbiBytes)));
  }
  return std::nullopt;
}

absl::Status CheckAbi(int file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr || header.e_type != ET_DYN) {
    return Refusal("is not a shared library; `tools/build-plugin FILE.cc` builds one");
  }
  const std::optional<std::string> abi = AbiIn(elf.get());
  if (!abi) return Refusal("is not a plugin: it has no GYRE_PLUGIN line, or is cut short");
  if (*abi == GYRE_INTERNAL_ABI) return absl::OkStatus();
  return Refusal("was built for another binary interface (", *abi, ") than this gyre's (",
                 GYRE_INTERNAL_ABI,
                 "); rebuild it with tools/build-plugin from the source of this gyre");
}

}  // namespace

absl::StatusOr<std::vector<Handler>> LoadPlugin(int copy) {
  fcntl(copy, F_SETFD, FD_CLOEXEC);
  if (absl::Status matches = CheckAbi(copy); !matches.ok()) return matches;

  // It stays open, for stacks to be read from and so that the next plugin gets another path. A
  // debugger would take /proc/self for its own.
  const std::string copy_path = absl::StrCat("/proc/", getpid(), "/fd/", copy);
  void* const library = dlopen(copy_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "gyre_plugin") : nullptr;
  if (entry == nullptr) {
    return Refusal("cannot be loaded: ", absl::StripPrefix(dlerror(), copy_path + ": "));
  }
  std::vector<Handler> handlers;
  try {
    reinterpret_cast<void (*)(std::vector<Handler>&)>(entry)(handlers);
  } catch (const std::exception& error) {
    return Refusal("threw while listing its handlers: ", error.what());
  } catch (...) {
    return Refusal("threw while listing its handlers: ", "something that is not an exception");
  }
  return handlers;
}

}  // namespace gyre
