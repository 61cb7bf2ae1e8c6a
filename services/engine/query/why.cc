#include "services/engine/query/why.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/flow_requests.h"

namespace gyre {
namespace {

template <typename... Parts>
void Say(v1::WhyResponse& why, v1::Reason reason, const Parts&... parts) {
  why.set_reason(reason);
  why.set_explanation(absl::StrCat(parts...));
}

std::string Until(const v1::WhyResponse& why) { return FormatToTheSecond(why.until()); }

void ExplainTimed(const LiveJob& job, v1::WhyResponse& why) {
  *why.mutable_until() = why.job().next_attempt();
  if (job.status == v1::JOB_STATUS_SCHEDULED) {
    Say(why, v1::REASON_SCHEDULED,
        job.spec().has_debounce() ? "its debounce window lasts until " : "it is scheduled for ",
        Until(why));
  } else if (job.progress().snoozed()) {
    Say(why, v1::REASON_SNOOZED, "it has snoozed until ", Until(why));
  } else {
    Say(why, v1::REASON_RETRYING, "it will be tried again at ", Until(why),
        why.job().error().empty() ? "" : ", after the error " + Quoted(why.job().error()));
  }
}

void ExplainHold(const v1::Hold& hold, v1::WhyResponse& why) {
  const v1::Selection& jobs = hold.selection();
  why.set_kind(jobs.kind());
  if (jobs.has_group()) why.set_group(jobs.group());
  const std::string which = DescribeSelection(jobs);
  if (!hold.has_until()) return Say(why, v1::REASON_PAUSED, which, " are paused");
  *why.mutable_until() = hold.until();
  Say(why, v1::REASON_SNOOZED, which, " are snoozed until ", Until(why));
}

}  // namespace

void Why::Explain(Workflows::Ask ask, Asker asker) {
  const JobId id = ask->why();
  jobs_.loader().WithJob(id, [this, ask = std::move(ask), asker = std::move(asker)](
                                 const absl::StatusOr<LiveJob*>& found) mutable {
    if (!found.ok()) return context_.Refuse(asker, found.status());
    const LiveJob& job = **found;
    if (job.status == kWaiting)
      return workflows_.Handle(job.id(), std::move(ask), std::move(asker));
    v1::WhyResponse why;
    *why.mutable_job() = Subscribers::ReplyAbout(job).report().job();
    why.mutable_job()->clear_result();
    if (job.status == v1::JOB_STATUS_BLOCKED) {
      return ExplainBlocked(job, std::move(why), std::move(ask), std::move(asker));
    }
    if (job.status == v1::JOB_STATUS_QUEUED) {
      ExplainQueued(job, why);
    } else if (job.status == v1::JOB_STATUS_RUNNING) {
      Say(why, v1::REASON_RUNNING,
          job.run != nullptr && job.run->IsAway()
              ? "its worker has disconnected, and has until --worker-timeout to come back"
              : "it is running");
    } else if (IsFinished(job.status)) {
      Say(why, v1::REASON_FINISHED, "it has finished");
    } else {
      ExplainTimed(job, why);
    }
    Tell(asker, std::move(why));
  });
}

void Why::ExplainBlocked(const LiveJob& job, v1::WhyResponse why, Workflows::Ask ask, Asker asker) {
  HeadLookup actor{job.kind->name, std::string(job.spec().key())};
  reads_.FindHead(job.partition->number, std::move(actor),
                  [this, why = std::move(why), ask = std::move(ask),
                   asker = std::move(asker)](const absl::StatusOr<JobId>& head) mutable {
                    if (!head.ok()) return context_.Refuse(asker, head.status());
                    // Its turn has come meanwhile.
                    if (*head == 0 || *head == ask->why()) return Explain(ask, asker);
                    why.add_jobs(FormatJobId(*head));
                    Say(why, v1::REASON_BLOCKED, "it is behind job ", why.jobs(0),
                        ", which has the key ", Quoted(why.job().key()));
                    Tell(asker, std::move(why));
                  });
}

void Why::ExplainQueued(const LiveJob& job, v1::WhyResponse& why) {
  const Kind& kind = *job.kind;
  if (const v1::Hold* hold = jobs_.rules().HoldOf(kind.name, job.spec().group())) {
    ExplainHold(*hold, why);
  } else if (why.job().unserved()) {
    Say(why, v1::REASON_NO_WORKER, "no worker serves the kind ", kind.name);
  } else if (kind.handler == nullptr && IsWorkflowQueue(PriorityOf(job)) &&
             !kind.has_workflow_worker) {
    Say(why, v1::REASON_NO_WORKER, "no worker of the kind ", kind.name, " can run workflows");
  } else if (!ExplainLimit(job, why)) {
    Say(why, v1::REASON_NO_SLOT, "it waits for a free slot of the kind ", kind.name);
  }
}

bool Why::ExplainLimit(const LiveJob& job, v1::WhyResponse& why) {
  const Gate* gate = job.queue != nullptr ? job.group->gate : nullptr;
  if (gate == nullptr || !gate->holds()) return false;
  const LimitIndex::Limits limits = jobs_.rules().limits().Matching(job.kind->name, gate->group);
  if (limits.empty()) return false;
  // The coordinator may not have answered yet.
  why.set_limit(gate->held_by.empty() ? limits.front()->name() : gate->held_by);
  const int64_t left_ns = gate->next_ns - context_.NowNs();
  if (!gate->held_by.empty() && left_ns > 0) {
    SetTime(*why.mutable_until(), context_.NowUs() + Micros(absl::Nanoseconds(left_ns)));
  }
  Say(why, v1::REASON_LIMITED, "the limit ", why.limit(), " holds it back",
      why.has_until() ? ", and next has room at " + Until(why) : "");
  return true;
}

void Why::Tell(const Asker& asker, v1::WhyResponse why) {
  internal::Reply reply;
  *reply.mutable_why() = std::move(why);
  context_.Tell(asker, std::move(reply));
}

}  // namespace gyre
