// Replies that wait for a commit.
#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "services/engine/commit/committer.h"
#include "services/routing/replier.h"

namespace gyre {

// Each replier gets those of one commit as one batch. Used on the loop's thread.
class Replies {
 public:
  explicit Replies(Committer& committer) : committer_(committer) {}

  // Each sends it, with the asker's number, once all that has been appended so far is durable.
  void Add(const Asker& asker, Reply reply);
  void Add(const Asker& asker, JobNews news);

 private:
  struct OfCommit {
    uint64_t position;
    std::vector<std::pair<std::shared_ptr<Replier>, std::vector<Reply>>> batches;
  };

  std::vector<Reply>& BatchFor(const std::shared_ptr<Replier>& replier);
  void SendFirst();

  Committer& committer_;
  std::deque<OfCommit> waiting_;
  // Of the results in the last reply that has news.
  size_t news_bytes_ = 0;
};

}  // namespace gyre
