#include "services/engine/messaging/subscribers.h"

#include <algorithm>
#include <vector>

#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr size_t kLargeBytes = size_t{16} << 10;

// Returns whether none is left.
template <typename Askers, typename Predicate>
bool RemoveIf(Askers& askers, Predicate predicate) {
  askers.erase(std::remove_if(askers.begin(), askers.end(), predicate), askers.end());
  return askers.empty();
}

template <typename Map>
void Remove(Map& map, const typename Map::key_type& key, const Asker& asker) {
  const auto entry = map.find(key);
  if (entry == map.end()) return;
  if (RemoveIf(entry->second, [&](const Asker& each) { return each == asker; })) map.erase(entry);
}

template <typename Map>
void RemoveDisconnected(Map& map) {
  for (auto entry = map.begin(); entry != map.end();) {
    const auto current = entry++;
    if (RemoveIf(current->second, [](const Asker& each) { return !each.replier->connected(); })) {
      map.erase(current);
    }
  }
}

void DescribeLive(const LiveJob& job, v1::Job& description) {
  Describe(job, job.status, description);
  description.set_unserved(!IsFinished(job.status) && job.kind->stats->served.Get() == 0);
}

}  // namespace

internal::Reply Subscribers::ReplyAbout(const LiveJob& job) {
  internal::Reply reply;
  DescribeLive(job, *reply.mutable_report()->mutable_job());
  return reply;
}

internal::Reply Subscribers::DetailsOf(const LiveJob& job) {
  internal::Reply reply = ReplyAbout(job);
  v1::Job& details = *reply.mutable_report()->mutable_job();
  details.mutable_payload()->assign(job.spec().payload());
  job.spec().AddMetadataTo(*details.mutable_metadata());
  *details.mutable_errors() = job.progress().errors();
  return reply;
}

void Subscribers::Report(const LiveJob& job, const Asker& asker, internal::Reply reply, bool wait) {
  if (wait && !IsFinished(job.status) && asker.replier->connected()) {
    reply.set_more(true);
    partitions_[job.partition->number].waiters[job.id()].push_back(asker);
  }
  context_.Tell(asker, std::move(reply));
}

void Subscribers::ReportAccepted(const LiveJob& job, const Asker& asker, bool wait) {
  if (asker.form == Submission::Form::kReports || !IsInBacklog(job.status)) {
    return Report(job, asker, ReplyAbout(job), wait);
  }
  if (wait && asker.replier->connected()) {
    partitions_[job.partition->number].waiters[job.id()].push_back(asker);
  }
  TellNews(job, asker);
}

void Subscribers::ReportDeleted(JobId id, const SubmittedJob& job, const Asker& asker,
                                bool duplicate) {
  internal::JobRecord record;
  record.set_id(id);
  record.set_created_us(static_cast<int64_t>(TickOf(id)));
  *record.mutable_spec() = job.spec.Decoded();
  internal::Reply reply;
  Describe(record, v1::JOB_STATUS_QUEUED, *reply.mutable_report()->mutable_job());
  reply.mutable_report()->set_duplicate(duplicate);
  reply.set_more(job.wait);
  context_.Tell(asker, std::move(reply));
  if (job.wait) {
    context_.Refuse(asker, absl::NotFoundError("job " + FormatJobId(id) +
                                               " was accepted, and has since been deleted"));
  }
}

void Subscribers::ReportRangeAccepted(const LiveJob& range, Asker asker) {
  JobNews news{.status = range.status,
               .unserved = range.kind->stats->served.Get() == 0,
               .created_us = static_cast<uint64_t>(range.created_us())};
  if (asker.form == Submission::Form::kNews) news.spec = range.spec();
  for (size_t place = 0; place < range.count(); ++place, ++asker.index) {
    news.id = IdInRun(range.id(), place);
    context_.replies.Add(asker, news);
  }
}

void Subscribers::TellNews(const LiveJob& job, const Asker& asker) {
  JobNews news{
      .id = job.id(), .status = job.status, .created_us = static_cast<uint64_t>(job.created_us())};
  if (asker.form == Submission::Form::kNews) news.spec = job.spec();
  if (IsFinished(job.status)) {
    news.attempts = job.progress().attempts();
    news.finished_us = job.progress().sort_key();
    news.result = job.progress().result();
  } else {
    news.unserved = job.kind->stats->served.Get() == 0;
  }
  context_.replies.Add(asker, std::move(news));
}

void Subscribers::ShowState(const LiveActor& actor, Asker asker, bool watch) {
  internal::Reply reply;
  reply.mutable_actor()->set_state(*actor.state);
  reply.mutable_actor()->set_version(actor.version);
  if (watch && asker.replier->connected()) {
    reply.set_more(true);
    const Name name(actor.name->first->name, actor.name->second);
    partitions_[actor.partition->number].watchers[name].push_back(asker);
  }
  context_.Tell(asker, std::move(reply));
}

bool Subscribers::DeferReport(const LiveJob& job, const Asker& asker, bool details,
                              bool duplicate) {
  const size_t bytes = details ? job.spec().encoded().size() + job.progress().ByteSizeLong()
                               : job.progress().result().size();
  if (!asker.defer_large || bytes < kLargeBytes) return false;
  internal::Reply reply;
  internal::Deferred& deferred = *reply.mutable_deferred();
  details ? deferred.mutable_request()->set_get(job.id())
          : deferred.mutable_request()->set_wait(job.id());
  deferred.set_bytes(bytes);
  deferred.set_duplicate(duplicate);
  context_.Tell(asker, reply);
  return true;
}

bool Subscribers::DeferState(const internal::Request& request, const Asker& asker,
                             size_t state_bytes) {
  if (!asker.defer_large || state_bytes < kLargeBytes) return false;
  internal::Reply reply;
  internal::Request& again = *reply.mutable_deferred()->mutable_request();
  if (request.has_watch()) *again.mutable_watch() = request.watch();
  if (request.has_state()) *again.mutable_state() = request.state();
  reply.mutable_deferred()->set_bytes(state_bytes);
  context_.Tell(asker, reply);
  return true;
}

void Subscribers::TellAll(const Askers& askers, internal::Reply reply) {
  if (askers.size() == 1) return context_.Tell(askers.front(), std::move(reply));
  std::vector<const Replier*> told;
  for (const Asker& first : askers) {
    if (std::ranges::find(told, first.replier.get()) != told.end()) continue;
    told.push_back(first.replier.get());
    reply.clear_numbers();
    reply.clear_indexes();
    for (const Asker& each : askers) {
      if (each.replier != first.replier) continue;
      reply.add_numbers(each.number);
      reply.add_indexes(each.index);
    }
    context_.Tell({first.replier}, reply);
  }
}

void Subscribers::OnFinished(const LiveJob& job) {
  auto& waiters = partitions_[job.partition->number].waiters;
  const auto found = waiters.empty() ? waiters.end() : waiters.find(job.id());
  if (found == waiters.end()) return;
  const Askers& askers = found->second;
  if (askers.size() == 1 && askers.front().form != Submission::Form::kReports &&
      job.status == v1::JOB_STATUS_SUCCEEDED) {
    TellNews(job, askers.front());
  } else {
    TellAll(askers, ReplyAbout(job));
  }
  waiters.erase(found);
}

void Subscribers::OnErased(const LiveActor& actor) {
  const auto& watchers = partitions_[actor.partition->number].watchers;
  const auto found = watchers.find(Name(actor.name->first->name, actor.name->second));
  if (found == watchers.end()) return;
  internal::Reply reply;
  reply.set_more(true);
  reply.mutable_actor()->set_state("");
  TellAll(found->second, std::move(reply));
}

void Subscribers::OnEvents(const LiveJob& job,
                           const google::protobuf::RepeatedPtrField<std::string>& events) {
  const auto& watchers = partitions_[job.partition->number].watchers;
  const auto found = watchers.find(Name(job.kind->name, job.spec().key()));
  if (found == watchers.end()) return;
  internal::Reply reply;
  reply.set_more(true);
  reply.mutable_actor()->set_version(job.actor->version);
  reply.mutable_actor()->set_job(FormatJobId(job.id()));
  *reply.mutable_actor()->mutable_events() = events;
  TellAll(found->second, std::move(reply));
}

void Subscribers::Withdraw(Partition partition, const internal::Request& request,
                           const Asker& asker) {
  if (request.has_wait()) Remove(partitions_[partition].waiters, request.wait(), asker);
  if (request.has_watch()) {
    Remove(partitions_[partition].watchers, Name(request.watch().kind(), request.watch().key()),
           asker);
  }
}

void Subscribers::DropDisconnected() {
  for (OfPartition& partition : partitions_) {
    RemoveDisconnected(partition.waiters);
    RemoveDisconnected(partition.watchers);
  }
}

void Subscribers::Drop(Partition partition) {
  const auto send_on = [this](auto& map) {
    for (auto& [subject, askers] : map) {
      for (const Asker& asker : askers) context_.Refuse(asker, Context::NotOwned());
    }
  };
  OfPartition dropped = std::exchange(partitions_[partition], {});
  send_on(dropped.waiters);
  send_on(dropped.watchers);
}

}  // namespace gyre
