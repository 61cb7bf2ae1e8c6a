#include "services/protocol/job_matcher.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "services/common/error_cause.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

JobId FirstIdAt(uint64_t tick) { return MakeJobId(std::min(tick, TickOf(INT64_MAX)), 0); }

// When it got the status that it has, or 0 if that is not recorded.
uint64_t StatusSince(const internal::Progress& progress) {
  if (progress.status() == kWaiting) return progress.workflow().wakeup().since_us();
  if (!IsTimed(progress.status())) return progress.sort_key();
  return progress.errors().empty() ? 0 : MicrosOf(progress.errors().rbegin()->time());
}

}  // namespace

bool AppliesTo(v1::JobAction action, v1::JobStatus status) {
  if (action != v1::JOB_ACTION_RETRY) return !IsFinished(status);
  return status == v1::JOB_STATUS_FAILED || status == v1::JOB_STATUS_CANCELLED ||
         PublicStatus(status) == v1::JOB_STATUS_RETRYING;
}

JobMatcher::JobMatcher(const v1::JobFilter& filter, std::optional<BulkChange> change,
                       const v1::Scope* scope)
    : filter_(filter),
      change_(change),
      scope_(scope),
      asks_of_error_(!filter.error().empty() || !filter.cause().empty()),
      lower_case_error_(absl::AsciiStrToLower(filter.error())),
      since_us_(MicrosOf(filter.since())),
      until_us_(filter.has_until() ? MicrosOf(filter.until()) : UINT64_MAX),
      finished_since_us_(MicrosOf(filter.finished_since())) {
  for (size_t number = 1; number < kStatusCount; ++number) {
    const auto status = static_cast<v1::JobStatus>(number);
    statuses_[number] =
        (filter.status() == v1::JOB_STATUS_UNSPECIFIED ||
         filter.status() == PublicStatus(status)) &&
        (!filter.has_waiting() || filter.waiting() == (status == kWaiting)) &&
        (!filter.has_finished_since() || IsFinished(status)) &&
        (!asks_of_error_ || status != v1::JOB_STATUS_SUCCEEDED) &&
        (!change.has_value() || change->purges || AppliesTo(change->action, status));
  }
}

// A job's tick is never before its acceptance, but may be any time after. So `until` bounds no id.
JobId JobMatcher::first_id() const { return FirstIdAt(since_us_); }

JobId JobMatcher::end_id() const {
  return FirstIdAt(change_.has_value() ? change_->as_of_us + 1 : UINT64_MAX);
}

bool JobMatcher::AllowsUnfinished() const {
  for (size_t number = 1; number < kStatusCount; ++number) {
    if (statuses_[number] && !IsFinished(static_cast<v1::JobStatus>(number))) return true;
  }
  return false;
}

bool JobMatcher::AllowsActor(std::string_view kind, std::string_view key) const {
  return (filter_.kind().empty() || filter_.kind() == kind) &&
         (filter_.key().empty() || filter_.key() == key);
}

bool JobMatcher::AllowsSpec(const SpecView& spec, int64_t created_us) const {
  const auto created = static_cast<uint64_t>(created_us);
  if (!AllowsActor(spec.kind(), spec.key()) || created < since_us_ || created >= until_us_ ||
      !AllowsGroup(spec) || !CoversJob(scope_, spec)) {
    return false;
  }
  return std::ranges::all_of(filter_.metadata(), [&spec](const auto& wanted) {
    bool has = false;
    spec.ForEachMetadatum([&](std::string_view name, std::string_view value) {
      if (name == wanted.first) has = value == wanted.second;
    });
    return has;
  });
}

bool JobMatcher::AllowsGroup(const SpecView& spec) const {
  if (!filter_.has_group() || filter_.group() == spec.group()) return true;
  return change_.has_value() && change_->purges && spec.group().empty() &&
         IsKeyOf(filter_.group(), spec.key());
}

bool JobMatcher::AllowsProgress(const internal::Progress& progress) const {
  if (!Allows(progress.status()) || progress.sort_key() < finished_since_us_) return false;
  // Whatever matches some other filter now, and is unfinished, has matched since it was accepted.
  const bool may_have_come_to_match =
      change_.has_value() &&
      (change_->action == v1::JOB_ACTION_RETRY || asks_of_error_ ||
       filter_.status() != v1::JOB_STATUS_UNSPECIFIED || filter_.has_waiting());
  if (may_have_come_to_match && StatusSince(progress) > change_->as_of_us) return false;
  return !asks_of_error_ ||
         (!progress.errors().empty() && AllowsError(progress.errors().rbegin()->error()));
}

bool JobMatcher::AllowsError(const std::string& error) const {
  const auto has_text = [this](const std::string& text) {
    return absl::StrContains(absl::AsciiStrToLower(text), lower_case_error_);
  };
  if (!filter_.cause().empty() && CauseOf(error) != filter_.cause()) return false;
  return has_text(error) || (absl::StrContains(lower_case_error_, "#") && has_text(CauseOf(error)));
}

}  // namespace gyre
