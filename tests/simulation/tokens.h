// An operator who creates and revokes tokens, and the supervisor that follows them.
#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/workload.h"

namespace gyre::simulation {

class TokenFollower final : public Workload {
 public:
  using Workload::Workload;

  bool Has(const std::string& digest) const { return tokens_.by_digest().contains(digest); }
  void Check(const History::Ask&) override {}

 private:
  void Act() override;

  internal::StoredTokens tokens_;
  int64_t silent_until_ns_ = 0;
};

class TokenKeeper final : public Workload {
 public:
  TokenKeeper(Cluster& cluster, const TokenFollower& follower)
      : Workload(cluster), follower_(follower) {}

  void Check(const History::Ask& ask) override;

 private:
  void Act() override;
  void Create();
  void Revoke(const std::string& name);

  const TokenFollower& follower_;
  uint64_t created_ = 0;
  // One at a time: protobuf orders a map by the processor's clock, which no seed repeats.
  std::string kept_;
  int64_t created_ns_ = 0;
};

}  // namespace gyre::simulation
