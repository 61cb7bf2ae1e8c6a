// What a kernel has of a kind for the workers, as in the Supply of peer.proto.
#pragma once

#include <cstdint>

#include "services/engine/state/model.h"

namespace gyre {

class Supply {
 public:
  Supply() = default;
  // For a worker that does or does not know workflows.
  Supply(Kind& kind, bool workflows, int64_t now_ns);

  bool has_jobs() const { return news_.jobs; }
  // Whether an offer that has been told the one need not be told the other.
  bool operator==(const Supply& other) const { return news_ == other.news_; }
  void WriteTo(internal::Reply& reply) const;

 private:
  struct News {
    bool operator==(const News&) const = default;

    bool jobs = false;
    uint32_t share = 0;
    bool isolated = false;
    int priority = 0;
    bool has_less_urgent = false;
    bool grouped = false;
    bool has_newcomer = false;
  };

  void AddSuspect(const JobQueue& queue);

  News news_;
  double service_ = 0;
};

}  // namespace gyre
