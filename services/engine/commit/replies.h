// Replies that wait for a commit.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "gyre/internal/peer.pb.h"
#include "services/engine/commit/committer.h"
#include "services/routing/replier.h"

namespace gyre {

// They wait encoded, one after another in memory. Used on the loop's thread.
class Replies {
 public:
  explicit Replies(Committer& committer) : committer_(committer) {}

  // Sends the reply, with the asker's number, once all that has been appended so far is durable.
  void Add(Asker asker, const internal::Reply& reply);

 private:
  struct Waiting {
    std::shared_ptr<Replier> replier;
    std::string_view reply;
  };

  void SendFirst();

  Committer& committer_;
  std::deque<Waiting> waiting_;
  std::deque<std::string> pages_;  // None grows past the room that it was made with.
};

}  // namespace gyre
