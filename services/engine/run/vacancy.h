// Keeps this kernel's handlers from starting while a kernel of the node, perhaps this one, runs an
// isolated job. isolation.h is the side that asks, and peer.proto describes the request.
#pragma once

#include <optional>
#include <utility>

#include "kernel/timer.h"
#include "services/blame/occupancy.h"
#include "services/engine/commit/context.h"

namespace gyre {

// Used on the loop's thread.
class Vacancy {
 public:
  // `on_open` is called when handlers may start again.
  Vacancy(Context& context, Occupancy& occupancy, Callback on_open)
      : context_(context),
        occupancy_(occupancy),
        on_open_(std::move(on_open)),
        limit_(context.loop) {}

  bool closed() const { return asker_.has_value(); }

  void Ask(absl::Duration limit, Asker asker);
  void Withdraw(const Asker& asker);
  void DropDisconnected();

  // Call it when the occupancy has changed.
  void Update();
  // A handler that was waiting for a call runs again.
  void Disturb();

 private:
  void Open();

  Context& context_;
  Occupancy& occupancy_;
  Callback on_open_;
  std::optional<Asker> asker_;
  bool vacant_ = false;  // As the asker has been told.
  Timer limit_;
};

}  // namespace gyre
