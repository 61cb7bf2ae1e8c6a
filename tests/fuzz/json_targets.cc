// JSON, from job files and the bodies of HTTP requests.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "services/json/flow_bodies.h"
#include "services/json/job_line.h"
#include "services/json/json_writer.h"
#include "services/json/token_fields.h"
#include "services/protocol/access_requests.h"
#include "services/protocol/flow_requests.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

constexpr char kExampleDebouncedJob[] =
    R"({"kind":"a","group":"\u00e9","debounce":"d","window":"1s","max_wait":"1m",)"
    R"("expire_after":"1h"})";

bool JobLine(const std::string& input) {
  v1::JobSpec job;
  if (!Accepted(ParseJobLine(input, job))) return false;
  RequireSendable(job);
  return true;
}

// Any bytes that are written as a payload are read back as they were.
bool WrittenPayload(const std::string& input) {
  const std::string line = JsonObject().Text("kind", "a").Bytes("payload", input).Line();
  v1::JobSpec job;
  Require(std::ranges::all_of(line, absl::ascii_isascii));
  Require(ParseJobLine(line, job).ok() && job.payload() == input);
  return true;
}

bool CheckBody(const absl::Status& parsed, const internal::FlowChange& change) {
  if (!Accepted(parsed) || !Accepted(CheckFlowChange(change))) return false;
  RequireSendable(change);
  return true;
}

bool LimitBody(const std::string& input) {
  internal::FlowChange change;
  change.mutable_set_limit()->set_name("a");
  return CheckBody(ParseLimit(input, *change.mutable_set_limit()), change);
}

bool GroupBody(const std::string& input) {
  internal::FlowChange change;
  return CheckBody(ParseGroupSettings(input, *change.mutable_set_group()), change);
}

bool SelectionBody(const std::string& input) {
  internal::FlowChange change;
  return CheckBody(ParseSelection(input, *change.mutable_pause()), change);
}

bool KindBody(const std::string& input) {
  internal::FlowChange change;
  v1::KindSettings& kind = *change.mutable_set_kind()->mutable_settings();
  kind.set_kind("a");
  return CheckBody(ParseKindSettings(input, kind), change);
}

bool TokenBody(const std::string& input) {
  v1::CreateTokenRequest token;
  if (!Accepted(ParseNewToken(input, token))) return false;
  const absl::StatusOr<internal::Request> request = CreationOf(token, "digest");
  if (!Accepted(request.status())) return false;
  RequireSendable(*request);
  return true;
}

bool ScheduleBody(const std::string& input) {
  v1::Schedule schedule;
  if (!Accepted(ParseSchedule(input, schedule))) return false;
  RequireSendable(schedule);
  return true;
}

}  // namespace

FuzzTargetsByName JsonTargets() {
  return {
      {"debounced-job", {JobLine, kExampleDebouncedJob}},
      {"group-settings", {GroupBody, R"({"weight":2})"}},
      {"job", {JobLine, kExampleJob}},
      {"kind-settings",
       {KindBody,
        R"({"max_attempts":"unlimited","backoff":"1s","timeout":"1d","max_crashes":3.0})"}},
      {"limit",
       {LimitBody,
        R"({"kinds":["a","b"],"group":"\u00e9","concurrency":2,"rate":"9/s","burst":3})"}},
      {"schedule", {ScheduleBody, R"({"cron":"@daily","zone":"UTC","overlap":"skip","kind":"a"})"}},
      {"selection", {SelectionBody, R"({"kind":"a","group":"\u00e9"})"}},
      {"token",
       {TokenBody, R"({"name":"a","allow":["read"],"kinds":["b"],"group":"c","expires":"1d"})"}},
      {"written-payload", {WrittenPayload, "caf\xc3\xa9 \"\\\n\xf0\x9f\x8c\x80"}},
  };
}

}  // namespace gyre
