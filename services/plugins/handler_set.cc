#include "services/plugins/handler_set.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/plugins/loader.h"
#include "services/protocol/limits.h"

namespace gyre {
namespace {

class HandlerSet {
 public:
  explicit HandlerSet(std::vector<Handler> builtins) : handlers_(std::move(builtins)) {
    for (const Handler& handler : handlers_) sources_[handler.kind] = "";
  }

  absl::Status Add(const std::string& source, std::vector<Handler> handlers) {
    for (Handler& handler : handlers) {
      if (const std::string fault = FaultIn(handler); !fault.empty()) {
        return absl::InvalidArgumentError(absl::StrCat(source, " is refused: ", fault));
      }
      sources_[handler.kind] = source;
      handlers_.push_back(std::move(handler));
    }
    return absl::OkStatus();
  }

  std::vector<Handler> Take() { return std::move(handlers_); }

 private:
  std::string FaultIn(const Handler& handler) const {
    const absl::Status valid = CheckActor(handler.kind, "");
    if (!valid.ok()) return std::string(valid.message());
    const std::string kind = "the kind " + handler.kind;
    if (IsReservedKind(handler.kind)) return kind + " starts with gyre., which is reserved";
    if (!handler.handle) return kind + " has no function";
    if (handler.concurrency == 0) return kind + " has a concurrency of 0";
    const auto earlier = sources_.find(handler.kind);
    if (earlier == sources_.end()) return "";
    if (!earlier->second.empty()) return kind + " is already registered, by " + earlier->second;
    return absl::StrCat(kind, " is built in; free its name with --disable ", handler.kind);
  }

  std::vector<Handler> handlers_;
  // Who registered each kind; empty for a built-in one.
  std::map<std::string, std::string> sources_;
};

}  // namespace

absl::StatusOr<std::vector<Handler>> GatherHandlers(std::vector<Handler> builtins,
                                                    std::vector<Handler> linked,
                                                    std::span<const std::string> plugin_paths,
                                                    int first_copy) {
  HandlerSet set(std::move(builtins));
  absl::Status added = set.Add("a handler linked into this binary", std::move(linked));
  if (!added.ok()) return added;
  int copy = first_copy;
  for (const std::string& path : plugin_paths) {
    const std::string source = "the plugin " + path;
    absl::StatusOr<std::vector<Handler>> loaded = LoadPlugin(copy++);
    if (!loaded.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(source, " ", loaded.status().message()));
    }
    added = set.Add(source, *std::move(loaded));
    if (!added.ok()) return added;
  }
  return set.Take();
}

}  // namespace gyre
