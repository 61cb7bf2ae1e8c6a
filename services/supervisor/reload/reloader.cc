#include "services/supervisor/reload/reloader.h"

#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "services/common/log.h"
#include "services/common/signals_blocked.h"
#include "services/supervisor/process/kernel_files.h"

namespace gyre {
namespace {

constexpr size_t kMaxWaiting = 64;

}  // namespace

void Reloader::Reload(Fleet::Done done) {
  LogInfo("reloading");
  Fleet::Done finish = [this, done = std::move(done)](const absl::Status& outcome) mutable {
    --waiting_;
    failure_ = std::string(outcome.message());
    if (outcome.ok()) {
      LogInfo("reloaded");
    } else {
      LogError("the reload failed", {{"cause", failure_}});
    }
    done(outcome);
  };
  if (++waiting_ > kMaxWaiting) {
    return finish(absl::ResourceExhaustedError("too many requests to reload are waiting"));
  }
  if (thread_ == nullptr) {
    const SignalsBlocked blocked;
    thread_ = std::make_unique<SerialThread>(loop_, "gyre-reload");
  }
  thread_->Run([this] { return KernelFiles::Open(options_.program, options_.kernel); },
               [this, finish = std::move(finish)](const auto& files) mutable {
                 if (files.ok()) return fleet_.Reload(*files, std::move(finish));
                 finish(absl::FailedPreconditionError(
                     absl::StrCat(files.status().message(), "; no kernel was replaced")));
               });
}

}  // namespace gyre
