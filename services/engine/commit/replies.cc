#include "services/engine/commit/replies.h"

#include <algorithm>
#include <utility>

#include "services/protocol/wire.h"

namespace gyre {
namespace {

constexpr size_t kPageBytes = 16'000;
constexpr size_t kNumberBytes = 11;

}  // namespace

void Replies::Add(Asker asker, const internal::Reply& reply) {
  const size_t size = reply.ByteSizeLong();
  if (pages_.empty() || pages_.back().size() + size + kNumberBytes > pages_.back().capacity()) {
    pages_.emplace_back().reserve(std::max(kPageBytes, size + kNumberBytes));
  }
  std::string& page = pages_.back();
  const size_t start = page.size();
  AppendSized(page, reply);
  AppendVarint(page, internal::Reply::kNumberFieldNumber, asker.number);
  waiting_.push_back({std::move(asker.replier), std::string_view(page).substr(start)});
  committer_.WhenDurable([this] { SendFirst(); });
}

void Replies::SendFirst() {
  const Waiting first = std::move(waiting_.front());
  waiting_.pop_front();
  first.replier->Send(first.reply);
  if (first.reply.end() == std::string_view(pages_.front()).end()) pages_.pop_front();
}

}  // namespace gyre
