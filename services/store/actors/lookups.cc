#include "services/store/actors/lookups.h"

#include <algorithm>
#include <vector>

namespace gyre {
namespace {

// Limits on one read, which bound its memory and the time that its answers take on the loop.
constexpr size_t kMaxLookupsPerRead = 2048;
constexpr size_t kMaxBytesPerRead = size_t{2} << 20;

}  // namespace

void Lookups::Find(Lookup lookup, OnFound done) {
  waiting_.emplace_back(std::move(lookup), std::move(done));
  if (!reading_) service_.Soon(*this);
}

void Lookups::After(Callback done) {
  Find(NoLookup(), [done = std::move(done)](const absl::StatusOr<Found>&) mutable { done(); });
}

void Lookups::Run() {
  reading_ = true;
  const size_t count = std::min(waiting_.size(), kMaxLookupsPerRead);
  std::vector<Lookup> batch;
  batch.reserve(count);
  for (size_t i = 0; i < count; ++i) batch.push_back(waiting_[i].first);
  thread_.Run(
      [this, batch = std::move(batch)] { return access_.backend->Find(batch, kMaxBytesPerRead); },
      [this](absl::StatusOr<std::vector<Found>> answers) {
        if (answers.ok()) {
          for (Found& found : *answers) AnswerFirst(std::move(found));
        } else {
          AnswerFirst(answers.status());
        }
        reading_ = false;
        if (!waiting_.empty()) service_.Soon(*this);
      });
}

void Lookups::AnswerFirst(absl::StatusOr<Found> found) {
  OnFound done = std::move(waiting_.front().second);
  waiting_.pop_front();
  done(std::move(found));
}

}  // namespace gyre
