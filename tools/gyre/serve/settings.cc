#include "tools/gyre/serve/settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "services/common/duration.h"
#include "services/common/max_attempts.h"
#include "services/common/text.h"
#include "services/metrics/kernel_stats.h"
#include "services/protocol/limits.h"
#include "services/store/postgres/url.h"
#include "services/supervisor/host/cpu_count.h"
#include "tools/gyre/serve/places.h"
#include "tools/gyre/serve/security.h"

namespace gyre {
namespace {

using Config = internal::KernelConfig;
using Policy = internal::KindPolicy;
using Text = const std::string&;

absl::Status ReadKernels(Text text, ServeSettings& settings) {
  if (text.empty()) {
    settings.min_kernels = settings.max_kernels = std::min(UsableCpus(), kMaxKernels);
    return absl::OkStatus();
  }
  const std::vector<std::string> ends = absl::StrSplit(text, absl::MaxSplits("..", 1));
  if (absl::SimpleAtoi(ends.front(), &settings.min_kernels) &&
      absl::SimpleAtoi(ends.back(), &settings.max_kernels) && settings.min_kernels >= 1 &&
      settings.min_kernels <= settings.max_kernels && settings.max_kernels <= kMaxKernels) {
    return absl::OkStatus();
  }
  return Wrong(text, absl::StrCat("a number from 1 to ", kMaxKernels, ", or MIN..MAX within that"));
}

template <auto Set, uint64_t Max>
absl::Status ReadCount(Text text, ServeSettings& settings) {
  uint64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < 1 || count > Max) {
    return Wrong(text, absl::StrCat("a number from 1 to ", Max));
  }
  (settings.kernel.*Set)(count);
  return absl::OkStatus();
}

absl::Status ReadMaxPayload(Text text, ServeSettings& settings) {
  absl::string_view digits = text;
  const int shift = absl::ConsumeSuffix(&digits, "MiB")   ? 20
                    : absl::ConsumeSuffix(&digits, "KiB") ? 10
                                                          : 0;
  uint64_t count = 0;
  if (!absl::SimpleAtoi(digits, &count) || count < 1 || count > uint64_t{64} << 20 >> shift) {
    return Wrong(text, "a size from 1 byte to 64 MiB, such as 65536, 512KiB or 4MiB");
  }
  settings.kernel.set_max_payload_bytes(count << shift);
  return absl::OkStatus();
}

absl::Status ReadKinds(Text text, google::protobuf::RepeatedPtrField<std::string>& kinds) {
  if (!IsUtf8(text)) return Wrong(text, "a list of kinds");
  for (const absl::string_view kind : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    kinds.Add(std::string(absl::StripAsciiWhitespace(kind)));
  }
  return absl::OkStatus();
}

absl::Status ReadDuration(Text text, absl::Duration least, absl::Duration& duration) {
  const absl::StatusOr<absl::Duration> parsed = ParseDuration(text);
  if (!parsed.ok()) return parsed.status();
  if (*parsed < least || *parsed > absl::Hours(365 * 24)) {
    return Wrong(text, "a duration from " + absl::FormatDuration(least) + " to 365d");
  }
  duration = *parsed;
  return absl::OkStatus();
}

template <auto Set, int LeastMs, typename Message>
absl::Status ReadNanoseconds(Text text, Message& message) {
  absl::Duration duration;
  absl::Status read = ReadDuration(text, absl::Milliseconds(LeastMs), duration);
  (message.*Set)(absl::ToInt64Nanoseconds(duration));
  return read;
}

template <auto Set, int LeastMs>
absl::Status ReadKernelDuration(Text text, ServeSettings& settings) {
  return ReadNanoseconds<Set, LeastMs>(text, settings.kernel);
}

// Links are left as they are, so that a reload follows one that has moved.
absl::Status ReadPlugin(Text text, ServeSettings& settings) {
  std::error_code error;
  const std::string path = std::filesystem::absolute(text, error);
  if (error || !IsUtf8(path) || absl::StrContains(path, '\0')) {
    return Wrong(text, "a file's name in UTF-8");
  }
  settings.kernel.add_plugins(path);
  return absl::OkStatus();
}

template <std::string SecretPaths::*Path>
absl::Status ReadSecretPath(Text text, ServeSettings& settings) {
  // A shell variable that was never set must not turn a check off.
  if (text.empty()) return Wrong(text, "a file's name");
  settings.secret_paths.*Path = text;
  return absl::OkStatus();
}

absl::Status ReadMaxCrashes(Text text, Policy& policy) {
  uint32_t crashes = 0;
  if (!absl::SimpleAtoi(text, &crashes) || crashes < 1 || crashes > kMaxCrashes) {
    return Wrong(text, absl::StrCat("a number from 1 to ", kMaxCrashes));
  }
  policy.set_max_crashes(crashes);
  return absl::OkStatus();
}

absl::Status ReadPolicyField(Text name, Text text, Policy& policy) {
  if (name == "backoff") return ReadNanoseconds<&Policy::set_backoff_ns, 1>(text, policy);
  if (name == "max-backoff") return ReadNanoseconds<&Policy::set_max_backoff_ns, 1>(text, policy);
  if (name == "timeout") return ReadNanoseconds<&Policy::set_timeout_ns, 1>(text, policy);
  if (name == "max-crashes") return ReadMaxCrashes(text, policy);
  if (name != "max-attempts") {
    return absl::InvalidArgumentError(
        "a kind has max_attempts, backoff, max_backoff, timeout and max_crashes");
  }
  const absl::StatusOr<uint32_t> attempts = ParseMaxAttempts(text);
  if (attempts.ok()) policy.set_max_attempts(*attempts);
  return attempts.status();
}

absl::Status From(const GivenSetting& given, const absl::Status& fault) {
  return absl::InvalidArgumentError(absl::StrCat(given.source, ": ", fault.message()));
}

absl::Status ReadPolicy(Text kind, const GivenSettings& given, Policy& policy) {
  for (const auto& [name, value] : given) {
    absl::Status read = CheckActor(kind, "");
    read.Update(ReadPolicyField(name, value.texts.front(), policy));
    if (!read.ok()) return From(value, read);
  }
  if (policy.max_backoff_ns() != 0 && policy.max_backoff_ns() < policy.backoff_ns()) {
    return absl::InvalidArgumentError(given.at("max-backoff").source + " is less than its backoff");
  }
  return absl::OkStatus();
}

absl::Status ReadSwitch(Text text, bool& on) {
  return absl::SimpleAtob(text, &on) ? absl::OkStatus() : Wrong(text, "true or false");
}

absl::Status ReadJsonLogs(Text text, ServeSettings& settings) {
  bool on = false;
  absl::Status read = ReadSwitch(text, on);
  settings.kernel.set_json_logs(on);
  return read;
}

constexpr uint64_t kMaxJobs = 1'000'000'000;

constexpr auto kSettings = std::to_array<Setting>({
    {"listen", "HOST:PORT", kDefaultListen, "Where to serve gRPC; port 0 picks a free one",
     [](Text text, ServeSettings& to) { return ReadAddress(text, to.grpc_address); }},
    {"http", "HOST:PORT", "127.0.0.1:7421",
     "Where to serve the dashboard, JSON, metrics and probes",
     [](Text text, ServeSettings& to) {
       to.allowed_hosts.push_back(absl::AsciiStrToLower(text.substr(0, text.find(':'))));
       return ReadAddress(text, to.http_address);
     }},
    {"allow-host", "NAME,...", "", "Host names that HTTP answers to, if it has no tokens or TLS",
     ReadAllowedHosts, Setting::Form::kList},
    {"store", "DIR|URL", "./gyre-data",
     "The folder that keeps jobs and state, or a cluster's postgresql:// URL", ReadStore},
    {"advertise", "HOST[:PORT]", "", "Where other nodes reach this one (default: from --listen)",
     ReadAdvertised},
    {"kernels", "N|MIN..MAX", "",
     "How many kernels, from 1 to 256; a range follows the load (default: one for each CPU)",
     ReadKernels},
    {"pool-threads", "N", "4", "Threads for blocking work, in each kernel",
     ReadCount<&Config::set_pool_threads, KernelStats::kMaxPoolThreads>},
    {"plugin", "FILE.so", "", "Load handlers from this file; may be repeated", ReadPlugin,
     Setting::Form::kList},
    {"enable", "KIND,...", "", "Turn on built-in kinds that are off: spin",
     [](Text text, ServeSettings& to) { return ReadKinds(text, *to.kernel.mutable_enable()); },
     Setting::Form::kList},
    {"disable", "KIND,...", "", "Turn off built-in kinds",
     [](Text text, ServeSettings& to) { return ReadKinds(text, *to.kernel.mutable_disable()); },
     Setting::Form::kList},
    // Callbacks are timed by a clock that may tick only every 10 ms.
    {"stall-after", "DURATION", "100ms", "Report a callback that holds its loop for this long",
     ReadKernelDuration<&Config::set_stall_after_ns, 10>},
    {"kill-after", "DURATION", "30s", "Replace a kernel whose loop is held for this long",
     [](Text text, ServeSettings& to) {
       return ReadDuration(text, absl::Milliseconds(100), to.kill_after);
     }},
    {"drain", "DURATION", "25s", "How long running jobs get to finish at shutdown",
     [](Text text, ServeSettings& to) {
       return ReadDuration(text, absl::ZeroDuration(), to.drain);
     }},
    {"lease", "DURATION", "2500ms",
     "In a cluster, take over from a node that is silent for this long",
     [](Text text, ServeSettings& to) { return ReadDuration(text, absl::Seconds(1), to.lease); }},
    {"worker-timeout", "DURATION", "30s",
     "Take its jobs from a worker that is silent for this long",
     ReadKernelDuration<&Config::set_worker_timeout_ns, 100>},
    {"keep", "DURATION", "24h", "How long succeeded jobs are kept",
     ReadKernelDuration<&Config::set_keep_ns, 1>},
    {"keep-max", "N", "3000000", "The most succeeded jobs that are kept; the oldest go first",
     ReadCount<&Config::set_keep_max, kMaxJobs>},
    {"keep-failed", "DURATION", "14d", "How long failed and cancelled jobs are kept",
     ReadKernelDuration<&Config::set_keep_failed_ns, 1>},
    {"keep-audit", "DURATION", "90d", "How long the audit log keeps an entry",
     ReadKernelDuration<&Config::set_keep_audit_ns, 1>},
    {"max-payload", "SIZE", "1MiB", "The largest payload, result or state, up to 64MiB",
     ReadMaxPayload},
    {"max-backlog", "N", "100000000", "The most unfinished jobs of one kind, in each kernel",
     ReadCount<&Config::set_max_backlog, kMaxJobs>},
    {"max-key-backlog", "N", "10000000", "The most unfinished jobs of one actor",
     ReadCount<&Config::set_max_key_backlog, kMaxJobs>},
    {"tls-cert", "FILE", "", "Serve TLS on both ports, with this certificate and its chain",
     ReadSecretPath<&SecretPaths::certificate>, Setting::Form::kFile},
    {"tls-key", "FILE", "", "The certificate's private key", ReadSecretPath<&SecretPaths::key>,
     Setting::Form::kFile},
    {"tls-ca", "FILE", "", "Require client certificates, signed by one of these authorities",
     ReadSecretPath<&SecretPaths::authorities>, Setting::Form::kFile},
    {"token-file", "FILE", "", "Require a bearer token; the file holds one a line",
     ReadSecretPath<&SecretPaths::tokens>, Setting::Form::kFile},
    {"admin-token-file", "FILE", "", "The same, for tokens that may also scale, reload and back up",
     ReadSecretPath<&SecretPaths::admin_tokens>, Setting::Form::kFile},
    {"insecure", "", "false", "Allow addresses beyond loopback without tokens or --tls-ca",
     [](Text text, ServeSettings& to) { return ReadSwitch(text, to.insecure); },
     Setting::Form::kSwitch},
    {"reload-socket", "PATH", "", "Make a Unix socket here for `gyre reload --socket`",
     [](Text text, ServeSettings& to) {
       to.reload_socket = text;
       return absl::OkStatus();
     }},
    {"test-clock", "", "false", "For tests: let `gyre clock advance` move the server's clock",
     [](Text text, ServeSettings& to) { return ReadSwitch(text, to.test_clock); },
     Setting::Form::kSwitch},
    {"json-logs", "", "false", "Log one JSON object a line", ReadJsonLogs, Setting::Form::kSwitch},
    {"config", "FILE.toml", "", "Read settings from this file",
     [](Text, ServeSettings&) { return absl::OkStatus(); }},
});

GivenSetting GivenOrFallback(const GivenSettings& given, const Setting& setting) {
  if (given.contains(setting.name)) return given.at(setting.name);
  const bool optional =
      setting.form == Setting::Form::kList || setting.form == Setting::Form::kFile;
  return optional ? GivenSetting() : GivenSetting{{setting.fallback}};
}

}  // namespace

absl::Status Wrong(const std::string& text, const std::string& wanted) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not ", wanted));
}

std::span<const Setting> Settings() { return kSettings; }

absl::StatusOr<SupervisorOptions> ReadSettings(const Given& given) {
  ServeSettings settings;
  for (const Setting& setting : kSettings) {
    const GivenSetting value = GivenOrFallback(given.settings, setting);
    for (Text text : value.texts) {
      if (const absl::Status read = setting.read(text, settings); !read.ok())
        return From(value, read);
    }
  }
  settings.kernel.set_kill_after_ns(absl::ToInt64Nanoseconds(settings.kill_after));
  for (const auto& [kind, fields] : given.kinds) {
    absl::Status read = ReadPolicy(kind, fields, (*settings.kernel.mutable_kinds())[kind]);
    if (!read.ok()) return read;
  }
  if (settings.test_clock && IsPostgresUrl(settings.kernel.store())) {
    return absl::InvalidArgumentError(
        "--test-clock cannot be used with PostgreSQL, where each node has a clock of its own: "
        "give --store a folder");
  }
  if (absl::Status unsafe = CheckSecurity(settings); !unsafe.ok()) return unsafe;
  return SupervisorOptions(settings);
}

}  // namespace gyre
