// Reads the tables for a service, on a thread of its own. Lookups that are made close together are
// read together, and all are answered in order, in that service's turn.
#pragma once

#include <deque>
#include <utility>

#include "services/store/actors/access.h"

namespace gyre {

class Lookups final : private Runnable {
 public:
  using OnFound = absl::AnyInvocable<void(absl::StatusOr<Found>)>;

  Lookups(Service& service, StoreAccess& access)
      : service_(service),
        access_(access),
        thread_(service, "gyre-read", access.options.executor) {}

  void Find(Lookup lookup, OnFound done);
  // Calls `done` once the lookups made so far have been answered.
  void After(Callback done);

 private:
  void Run() override;
  void AnswerFirst(absl::StatusOr<Found> found);

  Service& service_;
  StoreAccess& access_;
  std::deque<std::pair<Lookup, OnFound>> waiting_;
  bool reading_ = false;
  SerialThread thread_;
};

}  // namespace gyre
