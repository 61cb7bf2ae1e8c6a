#include "services/engine/lifecycle/takeover.h"

#include <algorithm>

#include "services/blame/blame.h"
#include "services/common/rare_path.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr int kMaxDeathsKept = 8;

void Accuse(LiveJob& job, const Accusation& accusation, Lifecycle& lifecycle) {
  if (IsFinished(job.status) || job.run != nullptr) return;
  auto& deaths = *job.progress().mutable_deaths();
  if (std::find(deaths.begin(), deaths.end(), accusation.incarnation) != deaths.end()) return;
  if (deaths.size() == kMaxDeathsKept) deaths.erase(deaths.begin());
  Reached<"a job is accused of a death">();
  deaths.Add(accusation.incarnation);
  lifecycle.Lose(job, {.reason = "its kernel " + accusation.reason,
                       .guilty = accusation.guilty,
                       .alone = accusation.running == 1 && job.progress().blame().isolated(),
                       .running = accusation.running,
                       .suspects = accusation.running});
}

}  // namespace

void Takeover::Count(std::span<const PartitionImage> images) {
  for (const PartitionImage& image : images) {
    for (const internal::JobRecord& job : image.loaded.jobs) {
      if (!job.progress().has_start() || job.progress().start().waiting()) continue;
      ++running;
      if (ShareOf(job.progress()) != 0) ++suspects;
    }
  }
}

void Takeover::Settle(OwnedPartition& owned, Lifecycle& lifecycle) const {
  for (const Accusation& accusation : accusations) {
    if (LiveJob* job = owned.FindJob(accusation.job)) Accuse(*job, accusation, lifecycle);
  }
  std::vector<LiveJob*> started;
  for (const auto& [id, job] : owned.jobs) {
    if (job->progress().has_start()) started.push_back(job.get());
  }
  std::ranges::sort(started, {}, &LiveJob::id);
  for (LiveJob* job : started) {
    const internal::RecordedStart& start = job->progress().start();
    Reached<"a recorded start outlives its kernel">();
    // A supervisor that saw the death has named all that were on a thread.
    lifecycle.Lose(*job, {.reason = "its kernel died along with the supervisor",
                          .bystander = start.waiting() || witnessed.contains(start.incarnation()),
                          .alone = start.alone(),
                          .whole_node = true,
                          .running = running,
                          .suspects = suspects});
  }
}

}  // namespace gyre
