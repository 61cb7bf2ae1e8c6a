// Sets, changes and removes limits, pauses and weights while work runs. It asks again after any
// break, so a change may reach the disk twice, or late.
#pragma once

#include <map>
#include <string>

#include "tests/simulation/connection.h"
#include "tests/simulation/referee.h"

namespace gyre::simulation {

class Operator {
 public:
  // It begins by holding kHeldGroup, with a pause or with a rate of one a day.
  Operator(Cluster& cluster, Referee& referee);

  void Step();

  // Whether every change has been answered.
  bool idle() const { return pending_.empty(); }
  // Whether that of kHeldGroup has been confirmed.
  bool holds() const;
  // Ends all other pauses, and leaves the limits as they are.
  void Resume();
  void Release();

 private:
  struct Pending {
    internal::FlowChange change;
    int64_t sent_ns = 0;
    size_t versions = 0;
  };

  void ChangeAnything();
  void SetLimit(const std::string& name);
  void Undo(const std::string& key);
  // Does nothing while another change of that row has no answer.
  void Change(const std::string& key, const internal::FlowChange& change);
  void Send(const std::string& key);
  void Take(const std::string& key, const internal::Reply& reply);

  Cluster& cluster_;
  World& world_;
  Referee& referee_;
  std::string hold_key_;
  std::map<std::string, Pending> pending_;  // By the key of its row.
  ClientConnection connection_{cluster_};
};

}  // namespace gyre::simulation
