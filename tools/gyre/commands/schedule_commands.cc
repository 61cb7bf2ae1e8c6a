// `gyre schedule add`, `list`, `remove` and `next`.

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/text.h"
#include "services/json/flow_json.h"
#include "services/json/job_check.h"
#include "services/json/job_fields.h"
#include "services/schedules/cron.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/commands/job_flags.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

std::string ScheduleLine(const ClientOptions& client, const v1::Schedule& schedule) {
  if (client.json) return ScheduleAsJson(schedule).Line();
  return TabbedLine({schedule.name(), schedule.cron(), ZoneOf(schedule), NextTimeOf(schedule),
                     schedule.job().kind(), schedule.job().key()});
}

void WarnOfSunday(const Cron& cron) {
  if (!cron.steps_onto_sunday()) return;
  Complain(
      "this schedule is also due on Sundays, since its step reaches day 7; to leave them out, end "
      "the step at 6, as in 1-6/2");
}

}  // namespace

absl::Status AddScheduleCommand(const ClientOptions& client, const ScheduleOptions& options,
                                const JobFlags& flags) {
  // The zone is left to the server, whose database of zones is the one that counts.
  const absl::StatusOr<Cron> cron = Cron::Parse(options.cron, "");
  absl::Status checked = cron.status();
  checked.Update(CheckUtf8("name", options.name));
  checked.Update(CheckUtf8("zone", options.zone));
  if (!checked.ok()) return checked;
  if (options.overlap != "allow" && options.overlap != "skip") {
    return absl::InvalidArgumentError("--overlap: " + Quoted(options.overlap) +
                                      " is not allow or skip");
  }
  WarnOfSunday(*cron);
  absl::StatusOr<v1::JobSpec> job = MakeJob(flags);
  if (!job.ok()) return job.status();

  v1::Schedule schedule;
  schedule.set_name(options.name);
  schedule.set_cron(options.cron);
  schedule.set_zone(options.zone);
  schedule.set_skip_overlap(options.overlap == "skip");
  *schedule.mutable_job() = *std::move(job);
  const auto response = ServerApi(client.server).PutSchedule(schedule);
  return response.ok() ? Print(ScheduleLine(client, response->schedule())) : response.status();
}

absl::Status ListSchedulesCommand(const ClientOptions& client) {
  ServerApi api(client.server);
  std::string page_token;
  do {
    const auto page = api.ListSchedules(page_token);
    if (!page.ok()) return page.status();
    std::string out;
    for (const v1::Schedule& schedule : page->schedules()) out += ScheduleLine(client, schedule);
    if (absl::Status printed = Print(out); !printed.ok()) return printed;
    page_token = page->next_page_token();
  } while (!page_token.empty());
  return absl::OkStatus();
}

absl::Status RemoveScheduleCommand(const ClientOptions& client, const std::string& name) {
  absl::Status status = CheckUtf8("name", name);
  if (status.ok()) status = ServerApi(client.server).DeleteSchedule(name);
  if (!status.ok()) return status;
  return Print(client.json ? RemovedAsJson(name).Line()
                           : absl::StrCat("Removed the schedule ", Printable(name), ".\n"));
}

absl::Status NextTimesCommand(const ClientOptions& client, const ScheduleOptions& options) {
  const absl::StatusOr<Cron> cron = Cron::Parse(options.cron, options.zone);
  if (!cron.ok()) return cron.status();
  WarnOfSunday(*cron);
  const absl::StatusOr<absl::Time> from = options.from ? ParseTime(*options.from) : absl::Now();
  if (!from.ok())
    return absl::InvalidArgumentError(absl::StrCat("--from: ", from.status().message()));
  std::string out;
  std::optional<absl::Time> due = *from;
  for (uint64_t i = 0; i < options.count && (due = cron->Next(*due)); ++i) {
    const std::string time = FormatDueTime(*due);
    out += client.json ? JsonObject().Text("time", time).Line() : time + "\n";
  }
  return Print(out);
}

}  // namespace gyre
