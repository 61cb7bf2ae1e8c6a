#include "services/engine/messaging/kin.h"

namespace gyre {

void Inherit(const Spec& parent, v1::JobSpec& job) {
  if (!parent.group().empty() && job.group().empty()) job.mutable_group()->assign(parent.group());
  if (parent.has_metadata()) parent.AddMetadataTo(*job.mutable_metadata());
}

internal::Notice::News AcceptanceOf(const LiveJob& job) {
  internal::Notice::News news;
  news.set_job(job.id());
  news.set_status(v1::ENTRY_STATUS_PENDING);
  return news;
}

internal::Notice::News EndingOf(const LiveJob& job) {
  internal::Notice::News news = AcceptanceOf(job);
  const internal::Progress& progress = job.progress();
  news.set_attempts(progress.attempts());
  if (job.status == v1::JOB_STATUS_SUCCEEDED) {
    news.set_status(v1::ENTRY_STATUS_SUCCEEDED);
    news.set_result(progress.result());
  } else if (job.status == v1::JOB_STATUS_FAILED) {
    news.set_status(v1::ENTRY_STATUS_FAILED);
    if (!progress.errors().empty()) news.set_error(progress.errors().rbegin()->error());
  } else {
    news.set_status(v1::ENTRY_STATUS_CANCELLED);
  }
  return news;
}

}  // namespace gyre
