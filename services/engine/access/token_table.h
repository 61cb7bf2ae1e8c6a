// The stored tokens, as the owner of the coordinator's partition keeps them for the whole cluster.
// It gives them to each node's supervisor. peer.proto describes the requests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "kernel/timer.h"
#include "services/engine/commit/context.h"

namespace gyre {

// It exists while the partition is owned.
class TokenTable {
 public:
  TokenTable(Context& context, const FlowRows& rows);
  // Sends all who wait on to the next owner.
  ~TokenTable();

  // The request creates, revokes, lists or follows tokens.
  void Handle(const internal::Request& request, Asker asker);
  void DropDisconnected();

 private:
  struct Follower {
    uint64_t version = 0;
    std::optional<Asker> waiting;
  };

  // A change that has been made, and not yet answered.
  struct Unconfirmed {
    explicit Unconfirmed(Loop& loop) : patience(loop) {}

    Asker asker;
    uint64_t version = 0;
    Timer patience;
  };

  void Create(const internal::Request& request, const Asker& asker);
  void Revoke(const internal::Request& request, const Asker& asker);
  void List(const Asker& asker);
  void Follow(const internal::FollowTokens& follow, Asker asker);
  void Commit(const internal::Request& request, const Asker& asker, const internal::FlowRow& row);
  void AnswerOnceKnown(Asker asker);
  void AnswerConfirmed();
  bool AllNodesHave(uint64_t version) const;
  internal::Reply AllTokens() const;

  Context& context_;
  std::map<std::string, internal::StoredToken> tokens_;  // By name.
  size_t bytes_ = 0;
  uint64_t version_;
  std::map<uint32_t, Follower> followers_;  // By node.
  std::list<Unconfirmed> unconfirmed_;
  Part answerer_{context_.engine, [this] { AnswerConfirmed(); }};
};

}  // namespace gyre
