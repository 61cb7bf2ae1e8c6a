#include "tests/simulation/history.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "services/common/job_id.h"
#include "services/protocol/records.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {
namespace {

std::string StateIn(const v1::Job& job) { return job.result().substr(job.result().find(':') + 1); }

void Require(bool holds, int guarantee, const std::string& what) {
  if (!holds) Violation(absl::StrCat("guarantee ", guarantee, ": ", what));
}

}  // namespace

internal::Request GetRequest(JobId id) {
  internal::Request request;
  request.set_get(id);
  return request;
}

internal::Request StateRequest(const std::string& kind, const std::string& key) {
  internal::Request request;
  request.mutable_state()->set_kind(kind);
  request.mutable_state()->set_key(key);
  return request;
}

void History::Saw(SeenActor& actor, SentJob& job, const v1::Job& answer) {
  const std::string& name = job.spec.payload();
  Trace(absl::StrCat(name, " is job ", answer.id(), " with status ", answer.status()));
  Require(job.id.empty() || job.id == answer.id(), 4, name + " was accepted twice");
  job.id = answer.id();
  if (!IsFinished(answer.status())) return;
  Require(!job.outcome || job.outcome->result() == answer.result(), 3, name + " had two outcomes");
  job.outcome = answer;
  actor.committed_bytes = std::max(actor.committed_bytes, StateIn(answer).size());
}

void History::Saw(KeylessJob& job, const v1::Job& answer) {
  const std::string& name = job.spec.payload();
  const JobId id = ParseJobId(answer.id()).value_or(0);
  Require(job.id == 0 || job.id == id, 4, name + " was accepted twice");
  job.id = id;
  if (!IsFinished(answer.status())) return;
  Require(!job.finished() || (job.status == answer.status() && job.result == answer.result()), 3,
          name + " had two outcomes");
  job.status = answer.status();
  job.result = answer.result();
}

void History::Ran(const std::string& payload, const std::string& id) {
  Require(ran_as.try_emplace(payload, id).first->second == id, 4, payload + " ran as two jobs");
}

SeenActor& History::ActorOf(const std::string& kind, const std::string& key) {
  return *std::ranges::find_if(
      actors, [&](const SeenActor& actor) { return actor.kind == kind && actor.key == key; });
}

bool History::AllFinished() const {
  if (!std::ranges::all_of(keyless, &KeylessJob::finished)) return false;
  return std::ranges::all_of(actors, [](const SeenActor& actor) {
    return std::ranges::all_of(actor.jobs,
                               [](const SentJob& job) { return job.outcome.has_value(); });
  });
}

void History::Check(const Ask& ask) const {
  std::set<std::string> ids;
  for (const auto& [payload, id] : ran_as) ids.insert(id);
  for (const SeenActor& actor : actors) {
    std::string state;
    for (const SentJob& job : actor.jobs) {
      const std::string& name = job.spec.payload();
      const v1::Job stored = ask(GetRequest(ParseJobId(job.id).value_or(0))).report().job();
      const v1::Job seen = job.outcome.value_or(v1::Job());
      ids.insert(job.id);
      Require(stored.payload() == name, 1, name + " was acknowledged and is gone");
      Require(stored.status() == seen.status() && stored.result() == seen.result(), 1,
              name + " had an outcome that did not last");
      const bool poison = IsPoison(NatureOf(name));
      Require(
          poison == (stored.status() == v1::JOB_STATUS_FAILED), 6,
          poison ? name + " did not fail" : name + " was healthy and failed: " + stored.error());
      if (poison) continue;
      state += name;
      Require(StateIn(stored) == state, 2, absl::StrCat(name, " left ", stored.result()));
      const uint64_t lease = last_lease.contains(job.id) ? last_lease.at(job.id) : 0;
      Require(stored.result().starts_with(absl::StrCat(lease, ":")), 3,
              name + " was finished by an attempt that had been superseded");
    }
    Require(ask(StateRequest(actor.kind, actor.key)).actor().state() == state, 3,
            actor.key + " has the wrong state");
    for (const std::string& seen : actor.states_seen) {
      Require(state.starts_with(seen), 1, "a state was seen that did not last: " + seen);
    }
    for (size_t place = 0; const std::string& event : actor.events_seen) {
      place = state.find(event, place);
      Require(place++ != std::string::npos, 3, event + " was an event twice, early or in error");
    }
    const std::string log = ask(StateRequest("log", actor.log_key)).actor().state();
    Require(log == state, 3, absl::StrCat("the follow-ups of ", state, " arrived as ", log));
  }
  for (const auto& [job, lease] : last_lease) {
    Require(ids.contains(job), 1, "a worker ran " + job + ", which no client was told of");
  }
}

void History::CheckKeyless(const Ask& ask, bool expiry, const KindStats& unserved) const {
  for (const KeylessJob& job : keyless) {
    const std::string& name = job.spec.payload();
    if (job.refused) {
      Require(!ran_as.contains(name), 4, name + " was refused, and ran");
      continue;
    }
    const std::string id = FormatJobId(job.id);
    Require(!ran_as.contains(name) || ran_as.at(name) == id, 4, name + " ran as another job");
    const v1::Job stored = ask(GetRequest(job.id)).report().job();
    if (job.status == v1::JOB_STATUS_CANCELLED) {
      Require(job.cancelling, 3, name + " was cancelled by nobody");
      if (expiry) {
        if (!stored.id().empty()) Violation(name + " did not expire");
        continue;
      }
    } else {
      const uint64_t lease = last_lease.contains(id) ? last_lease.at(id) : 0;
      Require(job.status == v1::JOB_STATUS_SUCCEEDED, 6, name + " was healthy and failed");
      Require(job.result == absl::StrCat(lease, ":", name), 3,
              name + " was finished by an attempt that had been superseded");
    }
    Require(stored.payload() == name, 1, name + " was acknowledged and is gone");
    Require(stored.status() == job.status && stored.result() == job.result, 1,
            name + " had an outcome that did not last");
  }
  const int64_t left = unserved.queued.Get() + unserved.scheduled.Get();
  Require(left == 0, 4, absl::StrCat(left, " jobs were accepted that no client was told of"));
}

}  // namespace gyre::simulation
