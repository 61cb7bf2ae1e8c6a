#include "services/node/incarnation.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/lag_probe.h"
#include "kernel/pool.h"
#include "services/builtins/builtins.h"
#include "services/common/log.h"
#include "services/common/text.h"
#include "services/engine/engine.h"
#include "services/gateway/rpc/gateway.h"
#include "services/gateway/workers/broker.h"
#include "services/metrics/shared_stats.h"
#include "services/node/configuration.h"
#include "services/node/control.h"
#include "services/node/descriptors.h"
#include "services/node/inspector.h"
#include "services/plugins/handler_set.h"
#include "services/routing/peers.h"
#include "services/stalls/tracebacks.h"
#include "services/stalls/watchdog.h"
#include "services/store/postgres/backend.h"
#include "services/store/postgres/url.h"
#include "services/store/sqlite/backend.h"
#include "services/store/sqlite/backup.h"

namespace gyre {
namespace {

using internal::ToSupervisor;

// Tells the supervisor why, and exits at once: memory may be ahead of the disk, so none of it may
// be seen again. The next owner starts from what is durable.
[[noreturn]] void Fail(Control& control, const absl::Status& reason) {
  ToSupervisor message;
  message.mutable_failed()->set_reason(Printable(std::string(reason.message())));
  control.Send(std::move(message));
  control.Flush();
  FlushLog();
  _exit(absl::IsUnavailable(reason) ? kExitUnavailable : 1);
}

template <typename T>
T OrFail(Control& control, absl::StatusOr<T> value) {
  if (!value.ok()) Fail(control, value.status());
  return *std::move(value);
}

std::vector<Handler> HandlersFor(Control& control, std::vector<Handler> linked) {
  const internal::KernelConfig& config = control.config();
  const std::vector<std::string> enable(config.enable().begin(), config.enable().end());
  const std::vector<std::string> disable(config.disable().begin(), config.disable().end());
  const std::vector<std::string> plugins(config.plugins().begin(), config.plugins().end());
  auto builtins = OrFail(control, BuiltinHandlers(enable, disable, config.pool_threads()));
  return OrFail(control,
                GatherHandlers(std::move(builtins), std::move(linked), plugins, kFirstPluginFd));
}

WorkerTerms TermsFor(const internal::KernelConfig& config, const std::vector<Handler>& handlers) {
  WorkerTerms terms{.incarnation = config.incarnation(),
                    .max_payload_bytes = config.max_payload_bytes(),
                    .timeout = absl::Nanoseconds(config.worker_timeout_ns()),
                    .stall_after = absl::Nanoseconds(config.stall_after_ns())};
  for (const Handler& handler : handlers) terms.handled_kinds.insert(handler.kind);
  return terms;
}

// Any thread may read it. Only a test clock has an offset.
std::function<absl::Time()> ClockOf(const KernelStats& stats) {
  return [&stats] {
    const int64_t offset_us = stats.clock_offset_us.Get();
    return offset_us == 0 ? absl::Now() : absl::Now() + absl::Microseconds(offset_us);
  };
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const internal::KernelConfig& config,
                                                     const KernelStats& stats) {
  const std::string& store = config.store();
  return IsPostgresUrl(store)
             ? OpenPostgresBackend(store, config.incarnation(), RetentionFrom(config))
             : OpenSqliteBackend(store, config.incarnation(), RetentionFrom(config),
                                 ClockOf(stats));
}

BackupMaker BackupMakerFor(const std::string& store) {
  if (!IsPostgresUrl(store)) return std::bind_front(BackUpSqliteStore, store);
  return [](const auto&...) {
    return absl::FailedPreconditionError("the store is in PostgreSQL; back it up with pg_dump");
  };
}

// The parts of a kernel, each after those that it uses.
class Incarnation {
 public:
  Incarnation(Control& control, MappedStats stats, std::vector<Handler> handlers)
      : control_(control),
        config_(control.config()),
        settings_(SettingsFrom(config_)),
        stats_(std::move(stats)),
        kinds_(*stats_),
        pool_(OrFail(control,
                     Pool::Create({.threads = config_.pool_threads(), .stats = &stats_->pool}))),
        loop_(OrFail(control, Loop::Create({.pool = pool_.get(), .stats = &stats_->loop}))),
        host_{*loop_, stats_->services},
        peers_(host_, config_.incarnation()),
        broker_(host_, peers_.router(), kinds_, TermsFor(config_, handlers),
                std::bind_front(&Incarnation::ReportWorkerLoops, this)),
        engine_(host_, config_.incarnation(),
                Surroundings{peers_.router(), *stats_, kinds_, settings_, ClockOf(*stats_),
                             std::bind_front(&Tracebacks::Describe, &tracebacks_)},
                OpenStore(), std::move(handlers),
                [this](uint64_t version) { ReportSettled(version); }),
        gateway_(OrFail(control, Gateway::Start(
                                     peers_.router(), *broker_, settings_.limits, config_.secrets(),
                                     [&control](internal::AdminCall call) {
                                       return control.Ask(std::move(call));
                                     },
                                     BackupMakerFor(config_.store())))) {}

  void Run() {
    ToSupervisor ready;
    ready.mutable_ready()->set_address(OrFail(
        control_, peers_.Listen(
                      [this](auto requests, auto replier) {
                        std::erase_if(requests, [&](const Request& request) {
                          return inspector_.Take(request, replier);
                        });
                        engine_->Send(&Engine::Handle, std::move(requests), std::move(replier));
                      },
                      [this] { engine_->Send(&Engine::OnDisconnected); })));
    const Watchdog watchdog(*stats_, absl::Nanoseconds(config_.stall_after_ns()),
                            [this](internal::StallReport stall) { ReportStall(std::move(stall)); });
    control_.SetHandler([this](internal::ToKernel message, Fd connection) {
      if (message.has_connection() && connection.valid())
        return gateway_->Serve(std::move(connection));
      if (message.has_secrets()) return gateway_->SetSecrets(message.secrets());
      if (message.has_move_clients()) return gateway_->MoveClients();
      if (message.has_node_ready()) return gateway_->SetNodeReady(message.node_ready());
      loop_->inbox()->Post(
          [this, message = std::move(message), link = std::move(connection)]() mutable {
            link.valid() ? peers_.AcceptLink(std::move(link)) : OnControlMessage(message);
          });
    });
    control_.Send(std::move(ready));
    const LagProbe probe(*loop_, stats_->lag);
    loop_->Run();

    control_.SetHandler(nullptr);
    if (const absl::Status closed = engine_->store().Close(); !closed.ok()) Fail(control_, closed);
    // Work of abandoned attempts would make an orderly exit wait, to no purpose.
    if (stats_->pool.busy_threads.Get() > 0) {
      FlushLog();
      _exit(0);
    }
  }

 private:
  StoreAccess OpenStore() {
    return {OrFail(control_, OpenBackend(config_, *stats_)),
            [this](const absl::Status& error) { Fail(control_, error); },
            {.lease_until_ns = IsPostgresUrl(config_.store()) ? &stats_->lease_until_ns : nullptr}};
  }

  void OnControlMessage(const internal::ToKernel& message) {
    if (message.has_plan()) {
      peers_.SetPlan(message.plan());
      engine_->Send(&Engine::SetPlan, std::make_shared<const internal::Plan>(message.plan()));
    } else if (message.has_exit() && !stopping_.valid()) {
      stopping_ = gateway_->Stop(absl::Nanoseconds(message.exit().grace_ns()));
      stopping_.Start(*loop_, [this] { loop_->Stop(); });
    }
  }

  void ReportSettled(uint64_t plan_version) {
    ToSupervisor message;
    message.mutable_settled()->set_plan_version(plan_version);
    control_.Send(std::move(message));
  }

  void ReportStall(internal::StallReport stall) {
    ToSupervisor message;
    *message.mutable_stall() = std::move(stall);
    control_.Send(std::move(message));
  }

  void ReportWorkerLoops(internal::WorkerLoops loops, Callback sent) {
    ToSupervisor message;
    *message.mutable_worker_loops() = std::move(loops);
    control_.Send(std::move(message), [inbox = loop_->inbox(), sent = std::move(sent)]() mutable {
      inbox->Post(std::move(sent));
    });
  }

  Control& control_;
  const internal::KernelConfig& config_;
  const Settings settings_;
  const MappedStats stats_;
  KindRegistry kinds_;
  const std::unique_ptr<Pool> pool_;
  const std::unique_ptr<Loop> loop_;
  const ServiceHost host_;
  Peers peers_;
  const Spawned<Broker> broker_;
  const Inspector inspector_{*broker_, control_};
  Tracebacks tracebacks_{*loop_};
  const Spawned<Engine> engine_;
  const std::unique_ptr<Gateway> gateway_;
  Task<> stopping_;
};

bool HasSupervisor() {
  struct stat control {};
  return fstat(kControlFd, &control) == 0 && S_ISSOCK(control.st_mode);
}

}  // namespace

int RunKernel(std::vector<Handler> linked) {
  if (!HasSupervisor()) {
    std::fputs("gyre: only `gyre serve` can start a kernel\n", stderr);
    return 2;
  }
  // The first three also reach a whole process group, and are the supervisor's to act on. The last
  // two become errors of the write that caused them.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  for (const int fd : {kControlFd, kStatsFd, kStoreLockFd, kBinaryFd}) {
    fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  // If it was started from kBinaryFd, ps and top would show that number as its name.
  prctl(PR_SET_NAME, program_invocation_short_name);

  const absl::StatusOr<std::unique_ptr<Control>> opened = Control::Open(Fd(kControlFd));
  if (!opened.ok()) {
    std::fprintf(stderr, "gyre: %s\n", opened.status().ToString().c_str());
    return 1;
  }
  Control& control = **opened;
  ConfigureLog(control.config().json_logs(), absl::StrCat("kernel ", control.config().slot()));
  // First, since this is what notices a supervisor of another version.
  MappedStats stats = OrFail(control, MapKernelStats(kStatsFd));
  Incarnation(control, std::move(stats), HandlersFor(control, std::move(linked))).Run();
  FlushLog();
  return 0;
}

}  // namespace gyre
