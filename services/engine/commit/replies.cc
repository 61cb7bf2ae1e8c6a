#include "services/engine/commit/replies.h"

#include <algorithm>

namespace gyre {
namespace {

// A reply must fit in a frame between kernels.
constexpr size_t kMaxNewsBytes = size_t{4} << 20;

}  // namespace

std::vector<Reply>& Replies::BatchFor(const std::shared_ptr<Replier>& replier) {
  if (waiting_.empty() || waiting_.back().position != committer_.position()) {
    waiting_.push_back({committer_.position()});
    committer_.WhenDurable([this] { SendFirst(); });
  }
  auto& batches = waiting_.back().batches;
  const auto batch =
      std::ranges::find_if(batches, [&replier](const auto& each) { return each.first == replier; });
  return batch != batches.end() ? batch->second : batches.emplace_back(replier, 0).second;
}

void Replies::Add(const Asker& asker, Reply reply) {
  reply.head.set_number(asker.number);
  reply.head.set_index(asker.index);
  BatchFor(asker.replier).push_back(std::move(reply));
}

void Replies::Add(const Asker& asker, JobNews news) {
  std::vector<Reply>& batch = BatchFor(asker.replier);
  if (batch.empty() || batch.back().head.number() != asker.number || batch.back().news.empty() ||
      news_bytes_ >= kMaxNewsBytes) {
    batch.emplace_back().head.set_number(asker.number);
    news_bytes_ = 0;
  }
  news.tag = asker.index;
  news_bytes_ += news.result.size();
  batch.back().news.push_back(std::move(news));
}

void Replies::SendFirst() {
  OfCommit first = std::move(waiting_.front());
  waiting_.pop_front();
  for (auto& [replier, batch] : first.batches) replier->Send(std::move(batch));
}

}  // namespace gyre
