// Short texts, from flags, headers, parameters and files.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "gyre/internal/control.pb.h"
#include "kernel/io/address.h"
#include "services/common/duration.h"
#include "services/common/error_cause.h"
#include "services/common/job_id.h"
#include "services/common/text.h"
#include "services/json/filter_fields.h"
#include "services/json/flow_fields.h"
#include "services/json/job_fields.h"
#include "services/protocol/search_requests.h"
#include "services/protocol/trace_context.h"
#include "services/schedules/cron.h"
#include "services/security/access.h"
#include "services/security/tokens.h"
#include "services/store/postgres/url.h"
#include "services/supervisor/web/idempotency_header.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

bool Text(const std::string& input) {
  const std::string shown = Printable(input);
  Require(IsUtf8(shown) && Printable(shown) == shown && IsUtf8(Quoted(input)));
  const size_t half = input.size() / 2;
  const std::string front = FrontAsUtf8(input, half);
  const std::string back = BackAsUtf8(input, half);
  Require(IsUtf8(front) && front.size() <= half && IsUtf8(back) && back.size() <= half);
  Require(!IsUtf8(input) || (input.starts_with(front) && input.ends_with(back)));
  return true;
}

bool Duration(const std::string& input) {
  const absl::StatusOr<absl::Duration> duration = ParseDuration(input);
  if (!Accepted(duration.status())) return false;
  Require(*duration >= absl::ZeroDuration() && *duration != absl::InfiniteDuration());
  return true;
}

// What is shown of a time can be given again.
bool Time(const std::string& input) {
  const absl::StatusOr<absl::Time> time = ParseTime(input);
  if (!Accepted(time.status())) return false;
  const absl::StatusOr<absl::Time> again = ParseTime(absl::FormatTime(*time, absl::UTCTimeZone()));
  Require(again.ok() && *again == *time);
  return true;
}

bool IdOfJob(const std::string& input) {
  const std::optional<JobId> id = ParseJobId(input);
  if (!id.has_value()) return false;
  Require(FormatJobId(*id) == absl::AsciiStrToLower(input));
  return true;
}

bool TraceParent(const std::string& input) {
  const std::string_view trace = TraceIdOf(input);
  if (trace.empty()) return false;
  Require(trace.size() == 32 && trace.find_first_not_of("0123456789abcdef") == trace.npos);
  return true;
}

bool ErrorCause(const std::string& input) {
  const std::string cause = CauseOf(input);
  Require(cause.size() <= input.size() && std::ranges::none_of(cause, absl::ascii_isdigit));
  Require(IsUtf8(cause) || !IsUtf8(input));
  return true;
}

// Each line is the name of a field, a space and its text.
bool Filter(const std::string& input) {
  v1::JobFilter filter;
  for (const absl::string_view line : absl::StrSplit(input, '\n')) {
    const std::pair<std::string, std::string> part = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    for (const FilterField& field : FilterFields()) {
      if (part.first == field.parameter && !Accepted(field.set(part.second, filter))) return false;
    }
  }
  v1::FindJobsRequest find;
  *find.mutable_filter() = filter;
  if (!Accepted(SearchOf(find).status())) return false;
  RequireSendable(filter);
  return true;
}

bool Schedule(const std::string& input) {
  const absl::StatusOr<Cron> cron = Cron::Parse(input, "Europe/Berlin");
  const absl::Time from = absl::FromUnixSeconds(1'900'000'000);
  if (!Accepted(cron.status())) return false;
  // Summer time can skip every time at which it would be due, but UTC has none.
  Require(cron->Next(from).value_or(absl::InfiniteFuture()) > from);
  Require(Cron::Parse(input, "").value().Next(from).value_or(from) > from);
  return true;
}

// What is shown of a limit can be set again.
bool Rate(const std::string& input) {
  const absl::StatusOr<v1::Rate> rate = ParseRate(input);
  if (!Accepted(rate.status())) return false;
  const absl::StatusOr<v1::Rate> again = ParseRate(RateText(*rate));
  Require(again.ok() && again->SerializeAsString() == rate->SerializeAsString());
  return true;
}

bool IdempotencyHeader(const std::string& input) {
  v1::JobSpec job;
  job.set_kind("a");
  if (!Accepted(ApplyIdempotencyHeader({input}, job))) return false;
  Require(!job.idempotency_key().empty() && IsUtf8(job.idempotency_key()));
  return true;
}

bool SocketAddress(const std::string& input) {
  const absl::StatusOr<Address> address = Address::Parse(input);
  if (!address.ok()) return false;
  Require(Address::Parse(address->ToString()).ok());
  return true;
}

bool TokenFile(const std::string& input) { return Accepted(ParseTokenFile(input).status()); }

// Only a header that has the token lets its sender in.
bool Authorization(const std::string& input) {
  internal::Secrets secrets;
  secrets.add_token_digests(DigestOfToken("secret"));
  if (!Accepted(Admit(secrets, Access::kRead, {.authorization = input}).status())) return false;
  Require(absl::StripAsciiWhitespace(input.substr(input.find(' '))) == "secret");
  return true;
}

bool PostgresUrl(const std::string& input) {
  return Accepted(DescribePostgresUrl("postgresql://" + input).status());
}

}  // namespace

FuzzTargetsByName TextTargets() {
  return {
      {"address", {SocketAddress, "[fe80::1%lo]:7420"}},
      {"authorization", {Authorization, "bearer  secret "}},
      {"cron", {Schedule, "*/5 1-3,22 * jan-mar MON"}},
      {"duration", {Duration, "1d12h30.5s"}},
      {"error-cause",
       {ErrorCause,
        "caf\xc3\xa9 order17 of a@b.c: 10.0.0.7:80, 123e4567-e89b-12d3-a456-426614174000"}},
      {"filter",
       {Filter, "kind a\nstatus failed\nmetadata b=c\nsince 2020-01-31T09:00:00Z\nuntil 15m"}},
      {"idempotency-key", {IdempotencyHeader, R"("order \"7\"")"}},
      {"job-id", {IdOfJob, "0123456789abcDEF"}},
      {"postgres-url", {PostgresUrl, "me:p%40ss@one:5432,[::1]/jobs?sslmode=require"}},
      {"rate", {Rate, "100/1h15.5m"}},
      {"text", {Text, "caf\xc3\xa9\x1b[0m\xc2\x9b\xff"}},
      {"time", {Time, "2030-01-31T10:00:00.5+01:00"}},
      {"tokens", {TokenFile, "\xef\xbb\xbf# old\r\n first \r\n\r\nsecond"}},
      {"traceparent",
       {TraceParent, "01-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more"}},
  };
}

}  // namespace gyre
