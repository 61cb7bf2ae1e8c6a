// When a schedule is due: a cron expression in a time zone. A plain value that any thread may use.
#pragma once

#include <bitset>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"

namespace gyre {

// Follows crontab(5) where it is subtle:
// - If neither day field starts with `*`, a day that matches either one is due. Otherwise it must
//   match both.
// - If neither the minute nor the hour starts with `*`, the schedule has fixed times. One that the
//   clocks skip is due at the end of the gap, and one that they repeat is due the first time round.
//   Where cron would run once for each skipped time, they are one due time here.
//   Any other schedule keeps its rhythm: it is due whenever the clock on the wall matches.
class Cron {
 public:
  // `expression` is five fields or a form like @daily. `zone` is an IANA name, or empty for UTC;
  // the first use of a zone in a process reads its small file. INVALID_ARGUMENT names the field at
  // fault, also for an expression that is never due.
  static absl::StatusOr<Cron> Parse(const std::string& expression, const std::string& zone);

  // The first due time later than `after`. There is none outside the years 1 to 9999.
  std::optional<absl::Time> Next(absl::Time after) const;

  // Whether Sunday is due only because an open step of the day of week, such as 1/2, reaches 7.
  // Kubernetes ends such a step at Saturday. Stored schedules rely on this meaning.
  bool steps_onto_sunday() const { return steps_onto_sunday_; }

 private:
  using Values = std::bitset<60>;

  Cron() = default;

  bool Matches(absl::CivilDay day) const;
  std::optional<absl::CivilMinute> FirstMatch(absl::CivilMinute from, absl::CivilYear last) const;
  std::optional<absl::Time> FirstDue(absl::CivilMinute from, absl::Time after) const;

  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;  // Sunday is 0.
  bool steps_onto_sunday_ = false;
  bool either_day_ = false;
  bool fixed_times_ = false;
  absl::TimeZone zone_;
};

}  // namespace gyre
