#include "services/engine/run/vacancy.h"

#include <utility>

namespace gyre {
namespace {

absl::Status Occupied() {
  return absl::FailedPreconditionError("the kernel has other jobs to run");
}

}  // namespace

void Vacancy::Ask(absl::Duration limit, Asker asker) {
  // Nobody queues, so two kernels that ask each other at once cannot wait for each other.
  if (closed() || !occupancy_.may_empty() || !asker.replier->connected()) {
    return context_.Refuse(asker, Occupied());
  }
  asker_ = std::move(asker);
  limit_.Start(limit, [this] { Open(); });
  occupancy_.SetEmptying(true);
  context_.TellUnderWay(*asker_);
  Update();
}

void Vacancy::Withdraw(const Asker& asker) {
  if (asker_ == asker) Open();
}

void Vacancy::DropDisconnected() {
  if (asker_.has_value() && !asker_->replier->connected()) Open();
}

void Vacancy::Update() {
  if (!closed() || vacant_) return;
  if (occupancy_.running() == 0) {
    vacant_ = true;
    occupancy_.SetEmptying(false);
    context_.TellUnderWay(*asker_);
  } else if (!occupancy_.emptying()) {
    Open();
  }
}

void Vacancy::Disturb() {
  if (vacant_) Open();
}

void Vacancy::Open() {
  if (asker_.has_value()) context_.Refuse(*std::move(asker_), Occupied());
  asker_.reset();
  vacant_ = false;
  limit_.Stop();
  occupancy_.SetEmptying(false);
  on_open_();
}

}  // namespace gyre
