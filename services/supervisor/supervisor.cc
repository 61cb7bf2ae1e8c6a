#include "services/supervisor/supervisor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/io/process.h"
#include "kernel/io/signal.h"
#include "kernel/task_scope.h"
#include "services/common/log.h"
#include "services/common/version.h"
#include "services/http/server.h"
#include "services/protocol/audit.h"
#include "services/protocol/times.h"
#include "services/routing/peers.h"
#include "services/security/secret_watch.h"
#include "services/store/postgres/url.h"
#include "services/store/sqlite/clock_file.h"
#include "services/store/sqlite/maintenance.h"
#include "services/supervisor/access/audit_writer.h"
#include "services/supervisor/access/token_follower.h"
#include "services/supervisor/clock/test_clock.h"
#include "services/supervisor/fleet/fleet.h"
#include "services/supervisor/host/file_system.h"
#include "services/supervisor/host/store_lock.h"
#include "services/supervisor/observe/observer.h"
#include "services/supervisor/observe/service_manager.h"
#include "services/supervisor/port/grpc_port.h"
#include "services/supervisor/port/outage_responder.h"
#include "services/supervisor/process/kernel_files.h"
#include "services/supervisor/reload/reload_socket.h"
#include "services/supervisor/reload/reloader.h"
#include "services/supervisor/scaling/scaler.h"
#include "services/supervisor/web/files.h"
#include "services/supervisor/web/json_api.h"

namespace gyre {
namespace {

absl::Status WithAdvice(const absl::Status& error, const char* flag) {
  return {error.code(), absl::StrCat(error.message(), "; choose another address with ", flag)};
}

// The usual soft limit of 1,024 is too few for a kernel's clients. The kernels inherit this one.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

HttpOptions HttpOptionsFor(const SupervisorOptions& options) {
  HttpOptions http{.host_names = options.allowed_hosts};
  // The other half is for the gRPC port and the kernels.
  http.max_connections = std::min<size_t>(http.max_connections, sysconf(_SC_OPEN_MAX) / 2);
  // JSON can make a byte six. A larger payload has room for base64.
  http.max_body_bytes = (size_t{6} << 20) + 2 * options.kernel.max_payload_bytes();
  http.max_held_bytes += 2 * http.max_body_bytes;
  return http;
}

// Readies a SQLite store, and returns how far its clock is ahead.
absl::StatusOr<absl::Duration> PrepareFolder(const SupervisorOptions& options) {
  const std::string& store = options.kernel.store();
  WarnOfUnsafeFileSystem(store);
  absl::StatusOr<absl::Duration> offset = OpenClockFile(store, options.test_clock);
  if (!offset.ok()) return offset;
  // This ends by itself, in a time that grows with the store.
  ExtendStartTimeout(absl::Hours(24));
  if (absl::Status prepared = PrepareSqliteStore(store); !prepared.ok()) return prepared;
  return offset;
}

// Joins the fleet to the ports, the signals and the Admin service.
class Supervisor {
 public:
  Supervisor(Loop& loop, const SupervisorOptions& options, int store_lock,
             absl::Duration clock_offset, std::shared_ptr<const KernelFiles> files,
             OnServing on_serving)
      : loop_(loop),
        options_(options),
        on_serving_(std::move(on_serving)),
        peers_({loop, services_}, /*incarnation=*/0),
        http_(loop, HttpOptionsFor(options)),
        grpc_(loop, std::bind_front(&Supervisor::HandOver, this)),
        fleet_(loop, options, store_lock, std::move(files),
               {.on_started = [this](const absl::Status& outcome) { OnStarted(outcome); },
                .on_admin_call = std::bind_front(&Supervisor::OnAdminCall, this),
                .on_plan = [this](const internal::Plan& plan) { OnPlan(plan); },
                .on_capacity = [this] { grpc_.Flush(); },
                .on_stopped = [this] { loop_.Stop(); }}),
        clock_(fleet_, peers_.router(), options, clock_offset),
        observer_(loop, fleet_, peers_.router(), options),
        scaler_(loop, fleet_, options),
        reloader_(loop, fleet_, options),
        reload_socket_(loop,
                       [this](Fleet::Done done) { Reload("(reload socket)", std::move(done)); }),
        service_manager_(loop, fleet_.health(), reloader_),
        outage_responder_(loop, fleet_, std::bind_front(&Supervisor::OnAdminCall, this)) {}

  absl::Status Run(SecretReader secrets) {
    const SecretWatch watch(loop_.inbox(), std::move(secrets), [this](const auto& latest) {
      internal::Secrets all = latest;
      if (fleet_.secrets().has_stored()) *all.mutable_stored() = fleet_.secrets().stored();
      SetSecrets(all);
    });
    if (ChecksTokens(fleet_.secrets())) {
      tokens_.emplace(peers_.router(), fleet_.node(), [this](const internal::StoredTokens& stored) {
        internal::Secrets all = fleet_.secrets();
        *all.mutable_stored() = stored;
        SetSecrets(all);
      });
    }
    absl::Status status = Catch(SIGTERM, [this] { Stop(); });
    status.Update(Catch(SIGINT, [this] { fleet_.stopping() ? fleet_.KillAll() : Stop(); }));
    status.Update(Catch(SIGHUP, [this] { Reload("(SIGHUP)", [](const absl::Status&) {}); }));
    // As PID 1 it inherits every orphan of the container.
    status.Update(Catch(SIGCHLD, [] { Process::ReapOrphans(); }));
    Process::ReapOrphans();
    if (!status.ok()) return status;
    observer_.AddRoutes(http_);
    AddJsonApi(http_, peers_.router(), {.max_payload_bytes = options_.kernel.max_payload_bytes()},
               outage_);
    AddFileRoutes(http_);
    status = grpc_.Listen(options_.grpc_address);
    if (!status.ok()) return WithAdvice(status, "--listen");
    status = http_.Listen(options_.http_address);
    if (!status.ok()) return WithAdvice(status, "--http");
    if (!options_.reload_socket.empty()) status = reload_socket_.Listen(options_.reload_socket);
    if (!status.ok()) return WithAdvice(status, "--reload-socket");
    if (IsPostgresUrl(options_.kernel.store())) JoinCluster();
    loop_.Run();
    if (outcome_.ok()) LogInfo("stopped");
    return outcome_;
  }

 private:
  absl::Status Catch(int signal, Callback callback) {
    return signals_.emplace_back(loop_).Start(signal, std::move(callback));
  }

  void SetSecrets(const internal::Secrets& secrets) {
    http_.SetSecrets(secrets);
    fleet_.feed().SetSecrets(secrets);
    outage_responder_.SetSecrets(secrets);
  }

  void SetToNow(google::protobuf::Timestamp& time) const {
    SetTime(time, Micros(clock_.Now() - absl::UnixEpoch()));
  }

  // What calls `done` once the entry is in the audit log. A failed action may be half done.
  Fleet::Done Audited(const std::string& who, v1::AuditEntry entry, Fleet::Done done) {
    entry.set_who(who);
    SetToNow(*entry.mutable_time());
    return [this, entry, done = std::move(done)](const absl::Status& outcome) mutable {
      if (absl::IsInvalidArgument(outcome)) return done(outcome);
      if (!outcome.ok()) {
        absl::StrAppend(entry.mutable_details(), entry.details().empty() ? "" : ", ", "failed");
      }
      audit_.Write(entry, [done = std::move(done), outcome]() mutable { done(outcome); });
    };
  }

  void Reload(const std::string& who, Fleet::Done done) {
    reloader_.Reload(Audited(who, NewAuditEntry("reload", ThisNode()), std::move(done)));
  }

  std::string ThisNode() const {
    for (const v1::Node& node : fleet_.node().Describe()) {
      if (node.self()) return node.address();
    }
    return grpc_.address().ToString();
  }

  bool HandOver(const Fd& socket, bool overdue) {
    return fleet_.feed().HandOver(socket) ||
           ((overdue || fleet_.health().InOutage()) && outage_responder_.Take(socket));
  }

  void JoinCluster() {
    const Address& given = options_.advertised;
    std::string address = (given.family() == AF_UNSPEC ? grpc_.address() : given).ToString();
    if (address.ends_with(":0")) {
      address.pop_back();
      absl::StrAppend(&address, grpc_.address().port());
    }
    fleet_.JoinCluster(std::move(address));
    grpc_.ExpectLinks(std::bind_front(&KernelFeed::HandOverLink, &fleet_.feed()));
  }

  void OnPlan(const internal::Plan& plan) {
    peers_.SetPlan(plan);
    outage_ = plan.outage();
  }

  void OnStarted(const absl::Status& outcome) {
    outcome_ = outcome;
    if (!outcome.ok()) return;
    LogInfo("serving", {{"version", kVersion},
                        {"pid", getpid()},
                        {"kernels", options_.min_kernels},
                        {"grpc", grpc_.address().ToString()},
                        {"http", http_.address().ToString()}});
    on_serving_(grpc_.address(), http_.address());
    service_manager_.SayReady();
  }

  void Stop() {
    // A wrapper often passes on a SIGTERM that its whole process group got.
    if (fleet_.stopping()) return;
    LogInfo("draining; Ctrl-C or SIGINT stops at once",
            {{"seconds", absl::ToDoubleSeconds(options_.drain)}});
    service_manager_.SayStopping();
    grpc_.Close();
    fleet_.Stop();
  }

  Task<> Observe(internal::AdminCall call, OutageResponder::Reply reply) {
    const internal::AdminAnswer answer = co_await observer_.Answer(call);
    reply(answer);
  }

  void OnAdminCall(const internal::AdminCall& call, OutageResponder::Reply reply) {
    if (call.has_status() || call.has_list_stalls() || call.has_list_workers()) {
      return observations_.Start(Observe(call, std::move(reply)));
    }
    internal::AdminAnswer answer;
    answer.set_number(call.number());
    if (call.has_advance_clock()) answer.mutable_advance_clock();
    Fleet::Done done = [this, reply = std::move(reply),
                        answer](const absl::Status& outcome) mutable {
      if (answer.has_advance_clock()) SetToNow(*answer.mutable_advance_clock()->mutable_now());
      answer.set_code(outcome.raw_code());
      answer.set_message(std::string(outcome.message()));
      reply(answer);
    };
    const std::string& who = call.caller().name();
    switch (call.request_case()) {
      case internal::AdminCall::kScale: {
        const uint32_t kernels = call.scale().kernels();
        const v1::AuditEntry entry =
            NewAuditEntry("scale", ThisNode(), absl::StrCat("kernels: ", kernels));
        return scaler_.Scale(kernels, Audited(who, entry, std::move(done)));
      }
      case internal::AdminCall::kReload:
        return Reload(who, std::move(done));
      case internal::AdminCall::kBackedUp:
        return Audited(who, NewAuditEntry("backup", call.backed_up().folder()),
                       std::move(done))(absl::OkStatus());
      case internal::AdminCall::kAdvanceClock:
        return clock_.Advance(ToDuration(call.advance_clock().by()), std::move(done));
      default:
        return done(
            absl::UnimplementedError("the supervisor is older than its kernels: restart it"));
    }
  }

  Loop& loop_;
  const SupervisorOptions& options_;
  OnServing on_serving_;
  absl::Status outcome_;
  std::list<Signal> signals_;
  // These three are for asking the kernels, as the JSON routes do.
  ServiceTable services_;
  Peers peers_;
  std::string outage_;
  HttpServer http_;
  GrpcPort grpc_;
  Fleet fleet_;
  TestClock clock_;
  std::optional<TokenFollower> tokens_;
  AuditWriter audit_{peers_.router()};
  Observer observer_;
  TaskScope observations_{loop_};
  Scaler scaler_;
  Reloader reloader_;
  ReloadSocket reload_socket_;
  ServiceManager service_manager_;
  // Last, so that its calls end before whatever is to answer them goes.
  OutageResponder outage_responder_;
};

}  // namespace

absl::Status RunSupervisor(const SupervisorOptions& options, OnServing on_serving) {
  RaiseDescriptorLimit();
  // Whoever reads stdout may go away.
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files must not end it either.
  std::signal(SIGXFSZ, SIG_IGN);
  absl::StatusOr<SecretReader> secrets = SecretReader::Open(options.secret_paths);
  if (!secrets.ok()) return secrets.status();
  absl::StatusOr<std::shared_ptr<const KernelFiles>> files =
      KernelFiles::Open(options.program, options.kernel);
  if (!files.ok()) return files.status();
  // Before the ports, which a server that has just been killed holds for as long as its lock.
  const std::string& store = options.kernel.store();
  const absl::StatusOr<StoreLock> lock = IsPostgresUrl(store) ? StoreLock() : LockStore(store);
  if (!lock.ok()) return lock.status();
  const absl::StatusOr<absl::Duration> clock_offset =
      IsPostgresUrl(store) ? absl::ZeroDuration() : PrepareFolder(options);
  if (!clock_offset.ok()) return clock_offset.status();
  const absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
  if (!loop.ok()) return loop.status();
  return Supervisor(**loop, options, lock->fence.get(), *clock_offset, *std::move(files),
                    std::move(on_serving))
      .Run(*std::move(secrets));
}

}  // namespace gyre
