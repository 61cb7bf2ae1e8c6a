// This kernel's session with the coordinator, which lasts while it owns a partition. Rules and
// permits come in through it, and what the gates have to report goes out.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "services/engine/flow/gates.h"

namespace gyre {

class Borrower {
 public:
  Borrower(Context& context, WorkingSet& jobs);

  Gates& gates() { return gates_; }
  // Call it before a partition is adopted or dropped.
  void OnPartitionsChanged();

 private:
  void Follow();
  void Connect();
  void OnAnswer(const Answer& answer);
  void Take(const internal::Dispatch& dispatch);
  void TakeRules(const internal::Dispatch& dispatch);
  void Report();

  Context& context_;
  WorkingSet& jobs_;
  Gates gates_{context_, jobs_, [this] { reporter_.Soon(); }};
  std::optional<Requester> requester_;
  uint64_t session_ = 0;  // 0 while there is none.
  uint64_t sequence_ = 0;
  bool exchanging_ = false;
  CoordinatorClock clock_;
  FlowRows arriving_rules_;
  // Set while the coordinator waits to hear that the rules are here.
  std::optional<std::set<std::string>> asked_kinds_;
  Timer reconnect_;
  Part follower_{context_.engine, [this] { Follow(); }};
  Part reporter_{context_.engine, [this] { Report(); }};
};

}  // namespace gyre
