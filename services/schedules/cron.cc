#include "services/schedules/cron.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr size_t kMaxExpressionBytes = 1024;
constexpr size_t kMaxZoneBytes = 64;
// The rarest day, 29 February on a given day of the week, can be this many years away.
constexpr int kHorizonYears = 40;
constexpr absl::CivilYear kFirstYear(1);
constexpr absl::CivilYear kLastYear(9999);

constexpr std::array kMonthNames = {"jan", "feb", "mar", "apr", "may", "jun",
                                    "jul", "aug", "sep", "oct", "nov", "dec"};
constexpr std::array kDayNames = {"sun", "mon", "tue", "wed", "thu", "fri", "sat"};

struct Field {
  const char* name;
  int min;
  int max;
  std::span<const char* const> names;  // Of the values from `min` on.
};

constexpr int kOtherSunday = 7;
constexpr std::array<Field, 5> kFields = {{{"minute", 0, 59},
                                           {"hour", 0, 23},
                                           {"day of month", 1, 31},
                                           {"month", 1, 12, kMonthNames},
                                           {"day of week", 0, kOtherSunday, kDayNames}}};

constexpr std::array<std::pair<const char*, const char*>, 7> kShortForms = {
    {{"@hourly", "0 * * * *"},
     {"@daily", "0 0 * * *"},
     {"@midnight", "0 0 * * *"},
     {"@weekly", "0 0 * * 0"},
     {"@monthly", "0 0 1 * *"},
     {"@yearly", "0 0 1 1 *"},
     {"@annually", "0 0 1 1 *"}}};

absl::Status Fault(const Field& field, const std::string& text, const std::string& reason) {
  return absl::InvalidArgumentError(
      absl::StrCat("cron field \"", field.name, "\": ", Quoted(text), " ", reason));
}

std::optional<int> ParseNumber(const std::string& text, int min, int max) {
  int number = 0;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &number) ||
      number < min || number > max) {
    return std::nullopt;
  }
  return number;
}

absl::StatusOr<int> ParseValue(const Field& field, const std::string& text) {
  if (const auto number = ParseNumber(text, field.min, field.max)) return *number;
  for (size_t i = 0; i < field.names.size(); ++i) {
    if (absl::EqualsIgnoreCase(text, field.names[i])) return field.min + static_cast<int>(i);
  }
  std::string reason = absl::StrCat("is not a number from ", field.min, " to ", field.max);
  if (!field.names.empty()) absl::StrAppend(&reason, " or a name like ", field.names[1]);
  return Fault(field, text, reason);
}

// The ends of `*`, `A` or `A-B`. Before a step, `A` reaches to the end of the field.
absl::StatusOr<std::pair<int, int>> ParseRange(const Field& field, const std::string& text,
                                               bool stepped) {
  if (text == "*") return std::pair(field.min, field.max);
  const size_t dash = text.find('-', 1);
  const auto first = ParseValue(field, text.substr(0, dash));
  if (!first.ok()) return first.status();
  if (dash == std::string::npos) return std::pair(*first, stepped ? field.max : *first);
  auto last = ParseValue(field, text.substr(dash + 1));
  if (!last.ok()) return last.status();
  if (field.max == kOtherSunday && *first > 0 && *last == 0) last = kOtherSunday;  // As in sat-sun.
  if (*first > *last) return Fault(field, text, "runs backwards; write it as a list of two ranges");
  return std::pair(*first, *last);
}

absl::Status ParseField(const Field& field, const std::string& text, std::bitset<60>& values) {
  const std::vector<std::string> items = absl::StrSplit(text, ',');
  for (const std::string& item : items) {
    const size_t slash = item.find('/');
    const bool stepped = slash != std::string::npos;
    const auto range = ParseRange(field, item.substr(0, slash), stepped);
    if (!range.ok()) return range.status();
    // A longer step would not mean what it seems to: */90 is not every 90 minutes.
    const int max_step = field.max - field.min + 1;
    const auto step = stepped ? ParseNumber(item.substr(slash + 1), 1, max_step) : 1;
    if (!step) return Fault(field, item, absl::StrCat("needs a step from 1 to ", max_step));
    for (int value = range->first; value <= range->second; value += *step) values.set(value);
  }
  return absl::OkStatus();
}

// Whether a valid day-of-week field has Sunday, if its open steps are taken to end at Saturday.
bool NamesSunday(const std::string& text) {
  const Field& field = kFields.back();
  const std::vector<std::string> items = absl::StrSplit(text, ',');
  return std::ranges::any_of(items, [&field](const std::string& item) {
    const bool range = absl::StrContains(item, '-');
    std::bitset<60> days;
    ParseField(field, range ? item : item.substr(0, item.find('/')), days).IgnoreError();
    return days[0] || days[kOtherSunday];
  });
}

absl::StatusOr<std::vector<std::string>> SplitFields(const std::string& expression) {
  if (expression.size() > kMaxExpressionBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("cron: an expression has at most ", kMaxExpressionBytes, " bytes"));
  }
  std::vector<std::string> fields =
      absl::StrSplit(expression, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (fields.size() == kFields.size()) return fields;
  for (const auto& [name, meaning] : kShortForms) {
    if (fields.size() == 1 && absl::EqualsIgnoreCase(fields[0], name)) return SplitFields(meaning);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "cron: ", Quoted(expression),
      " is neither five fields (minute, hour, day of month, month, day of week) nor one of "
      "@hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually"));
}

// Abseil would also open paths, and `localtime`, which differs from one machine to the next. Every
// IANA name starts with a capital, and none has a dot or a colon.
bool LooksLikeZoneName(const std::string& zone) {
  return zone.size() <= kMaxZoneBytes && absl::ascii_isupper(zone.front()) &&
         !absl::StrContains(zone, "//") && std::ranges::all_of(zone, [](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains("/_+-", c);
         });
}

}  // namespace

absl::StatusOr<Cron> Cron::Parse(const std::string& expression, const std::string& zone) {
  const auto fields = SplitFields(expression);
  if (!fields.ok()) return fields.status();
  Cron cron;
  const std::array values = {&cron.minutes_, &cron.hours_, &cron.days_, &cron.months_,
                             &cron.weekdays_};
  for (size_t i = 0; i < kFields.size(); ++i) {
    if (auto read = ParseField(kFields[i], (*fields)[i], *values[i]); !read.ok()) return read;
  }
  if (cron.weekdays_[kOtherSunday]) cron.weekdays_.set(0);
  cron.steps_onto_sunday_ = cron.weekdays_[0] && !NamesSunday(fields->back());
  const auto starred = [&](size_t i) { return (*fields)[i].front() == '*'; };
  cron.fixed_times_ = !starred(0) && !starred(1);
  cron.either_day_ = !starred(2) && !starred(4);

  if (!zone.empty() && !(LooksLikeZoneName(zone) && absl::LoadTimeZone(zone, &cron.zone_))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "zone: ", Quoted(zone), " is not a known IANA time zone; write one like Europe/Berlin"));
  }
  if (!cron.Next(absl::UnixEpoch())) {
    return Fault(kFields[2], (*fields)[2],
                 absl::StrCat("never occurs in month ", Quoted((*fields)[3]),
                              ", so the schedule would never be due"));
  }
  return cron;
}

std::optional<absl::Time> Cron::Next(absl::Time after) const {
  const absl::CivilSecond now = zone_.At(after).cs;
  if (now < kFirstYear || now >= kLastYear + 1) return std::nullopt;
  const auto due = FirstDue(absl::CivilMinute(now) + 1, after);

  // If the clocks go back before then, earlier times of the day come round again first.
  const absl::TimeZone::TimeInfo info = zone_.At(now);
  if (!fixed_times_ && info.kind == absl::TimeZone::TimeInfo::REPEATED && after < info.trans &&
      (!due || *due >= info.trans)) {
    return FirstDue(absl::ToCivilMinute(info.trans, zone_), info.trans - absl::Nanoseconds(1));
  }
  return due;
}

bool Cron::Matches(absl::CivilDay day) const {
  const bool of_month = days_[day.day()];
  const bool of_week = weekdays_[(static_cast<int>(absl::GetWeekday(day)) + 1) % 7];
  return either_day_ ? of_month || of_week : of_month && of_week;
}

std::optional<absl::CivilMinute> Cron::FirstMatch(absl::CivilMinute from,
                                                  absl::CivilYear last) const {
  while (from.year() <= last.year()) {
    if (!months_[from.month()]) {
      from = absl::CivilMonth(from) + 1;
    } else if (!Matches(absl::CivilDay(from))) {
      from = absl::CivilDay(from) + 1;
    } else if (!hours_[from.hour()]) {
      from = absl::CivilHour(from) + 1;
    } else if (!minutes_[from.minute()]) {
      ++from;
    } else {
      return from;
    }
  }
  return std::nullopt;
}

// The first time later than `after` that belongs to a matching wall-clock time from `from` on.
std::optional<absl::Time> Cron::FirstDue(absl::CivilMinute from, absl::Time after) const {
  const absl::CivilYear last = std::min(absl::CivilYear(from) + kHorizonYears, kLastYear);
  for (auto match = FirstMatch(from, last); match; match = FirstMatch(*match + 1, last)) {
    const absl::TimeZone::TimeInfo info = zone_.At(*match);
    if (info.kind == absl::TimeZone::TimeInfo::SKIPPED) {
      if (fixed_times_ && info.trans > after) return info.trans;
    } else if (info.pre > after) {
      return info.pre;
    } else if (!fixed_times_ && info.post > after) {
      return info.post;
    }
  }
  return std::nullopt;
}

}  // namespace gyre
