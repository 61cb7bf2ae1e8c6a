#include "services/json/job_json.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/json/flow_fields.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

struct NamedStatus {
  const char* name;
  v1::JobStatus status;
  bool waiting = false;
};

// In the order of a job's life.
constexpr std::array<NamedStatus, 9> kStatuses = {{{"scheduled", v1::JOB_STATUS_SCHEDULED},
                                                   {"blocked", v1::JOB_STATUS_BLOCKED},
                                                   {"queued", v1::JOB_STATUS_QUEUED},
                                                   {"running", v1::JOB_STATUS_RUNNING},
                                                   {"waiting", v1::JOB_STATUS_SCHEDULED, true},
                                                   {"retrying", v1::JOB_STATUS_RETRYING},
                                                   {"succeeded", v1::JOB_STATUS_SUCCEEDED},
                                                   {"failed", v1::JOB_STATUS_FAILED},
                                                   {"cancelled", v1::JOB_STATUS_CANCELLED}}};

JsonObject ProgressAsJson(const v1::JobProgress& progress) {
  JsonObject json;
  json.Amount("done", progress.done());
  if (progress.total() > 0) json.Amount("total", progress.total());
  if (!progress.note().empty()) json.Text("note", progress.note());
  return json;
}

JsonObject ErrorAsJson(const v1::AttemptError& error) {
  JsonObject json;
  json.Integer("attempt", error.attempt()).Text("time", FormatTime(error.time()));
  json.Text("error", error.error());
  if (error.has_started()) json.Text("started", FormatTime(error.started()));
  if (!error.worker().empty()) json.Text("worker", error.worker());
  if (!error.traceback().empty()) json.Text("traceback", error.traceback());
  return json;
}

JsonObject CommonFields(const v1::Job& job, bool with_result, size_t max_bytes = kAllBytes) {
  JsonObject json;
  json.Text("id", job.id()).Text("kind", job.kind());
  if (!job.key().empty()) json.Text("key", job.key());
  if (!job.group().empty()) json.Text("group", job.group());
  json.Text("status", StatusName(job)).Integer("attempt", job.attempt());
  if (IsWaiting(job)) json.Text("waiting_for", job.waiting_for());
  if (IsCancelling(job)) json.Bool("cancelling", true);
  if (!job.parent().empty()) json.Text("parent", job.parent());
  if (job.priority() != 0) json.Signed("priority", job.priority());
  if (with_result && job.status() == v1::JOB_STATUS_SUCCEEDED) {
    json.Bytes("result", job.result(), max_bytes);
  }
  if (!job.error().empty()) json.Text("error", job.error());
  if (job.has_created()) json.Text("created", FormatTime(job.created()));
  if (job.has_next_attempt()) json.Text("next_attempt", FormatTime(job.next_attempt()));
  if (job.has_finished()) json.Text("finished", FormatTime(job.finished()));
  if (job.has_progress()) json.Object("progress", ProgressAsJson(job.progress()));
  if (job.unserved()) json.Bool("unserved", true);
  return json;
}

}  // namespace

std::string FormatTime(const google::protobuf::Timestamp& time) {
  const absl::Time when = absl::UnixEpoch() + ToDuration(time);
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", when, absl::UTCTimeZone());
}

std::string StatusName(const v1::Job& job) {
  for (const NamedStatus& known : kStatuses) {
    if (known.status == job.status() && known.waiting == IsWaiting(job)) return known.name;
  }
  return "unknown";  // A newer server's.
}

absl::Status FilterByStatus(const std::string& name, v1::JobFilter& filter) {
  std::string choices;
  for (const NamedStatus& known : kStatuses) {
    if (known.name == name) {
      filter.set_status(known.status);
      if (known.status == v1::JOB_STATUS_SCHEDULED) filter.set_waiting(known.waiting);
      return absl::OkStatus();
    }
    absl::StrAppend(&choices, choices.empty() ? "" : ", ", known.name);
  }
  return absl::InvalidArgumentError(Quoted(name) + " is not a status; a job is one of: " + choices);
}

std::map<std::string, std::string> SortedMetadata(const v1::Job& job) {
  return {job.metadata().begin(), job.metadata().end()};
}

JsonObject JobAsJson(const v1::Job& job) { return CommonFields(job, /*with_result=*/true); }

JsonObject BriefJobAsJson(const v1::Job& job) { return CommonFields(job, /*with_result=*/false); }

JsonObject WholeJobAsJson(const v1::Job& job, size_t max_bytes) {
  JsonObject metadata;
  for (const auto& [name, value] : SortedMetadata(job)) metadata.Text(name, value);
  JsonObject json = CommonFields(job, /*with_result=*/true, max_bytes);
  if (job.has_started()) json.Text("started", FormatTime(job.started()));
  if (!job.worker().empty()) json.Text("worker", job.worker());
  json.Bytes("payload", job.payload(), max_bytes);
  if (!job.metadata().empty()) json.Object("metadata", metadata);
  if (!job.errors().empty()) json.Objects("errors", EachAsJson(job.errors(), ErrorAsJson));
  return json;
}

JsonObject ReportAsJson(const v1::Report& report) {
  JsonObject json = JobAsJson(report.job());
  if (report.duplicate()) json.Bool("duplicate", true);
  return json;
}

JsonObject LogLineAsJson(const v1::LogLine& line) {
  JsonObject json;
  json.Integer("number", line.number()).Text("time", FormatTime(line.time()));
  return json.Integer("attempt", line.attempt()).Text("text", line.text());
}

JsonObject ErrorCountAsJson(const v1::ErrorCount& errors) {
  JsonObject json;
  json.Text("kind", errors.kind()).Text("error", errors.cause()).Integer("count", errors.count());
  json.Text("first", FormatTime(errors.first())).Text("last", FormatTime(errors.last()));
  return json.Text("job", errors.job());
}

JsonObject SignalledAsJson(const v1::Job& job, bool duplicate) {
  JsonObject json = BriefJobAsJson(job);
  if (duplicate) json.Bool("duplicate", true);
  return json;
}

JsonObject ActorAsJson(const std::string& kind, const std::string& key, const std::string& state,
                       uint64_t version, size_t max_bytes) {
  JsonObject json;
  return json.Text("kind", kind)
      .Text("key", key)
      .Bytes("state", state, max_bytes)
      .Integer("version", version);
}

JsonObject ActorSummaryAsJson(const v1::ActorSummary& actor) {
  JsonObject json;
  json.Text("kind", actor.kind()).Text("key", actor.key());
  json.Integer("state_bytes", actor.state_bytes()).Integer("version", actor.version());
  json.Integer("backlog", actor.backlog());
  if (!actor.job().empty()) json.Text("job", actor.job());
  return json;
}

JsonObject StateAsJson(const v1::WatchResponse& news) {
  return JsonObject().Bytes("state", news.state()).Integer("version", news.version());
}

JsonObject EventAsJson(const v1::WatchResponse& news, const std::string& event) {
  JsonObject json;
  return json.Bytes("event", event).Integer("version", news.version()).Text("job", news.job());
}

std::string FormatDueTime(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string NextTimeOf(const v1::Schedule& schedule) {
  return FormatDueTime(absl::FromUnixSeconds(schedule.next().seconds()));
}

std::string ZoneOf(const v1::Schedule& schedule) {
  return schedule.zone().empty() ? "UTC" : schedule.zone();
}

JsonObject ScheduleAsJson(const v1::Schedule& schedule, size_t max_bytes) {
  const v1::JobSpec& job = schedule.job();
  JsonObject json;
  json.Text("name", schedule.name()).Text("cron", schedule.cron()).Text("zone", ZoneOf(schedule));
  json.Text("next", NextTimeOf(schedule)).Text("kind", job.kind());
  if (!job.key().empty()) json.Text("key", job.key());
  if (!job.group().empty()) json.Text("group", job.group());
  if (job.has_expire_after()) json.Text("expire_after", DurationText(job.expire_after()));
  if (schedule.skip_overlap()) json.Text("overlap", "skip");
  return json.Bytes("payload", job.payload(), max_bytes);
}

}  // namespace gyre
