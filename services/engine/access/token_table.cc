#include "services/engine/access/token_table.h"

#include <algorithm>
#include <utility>

#include "services/common/node.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/engine/commit/audit.h"
#include "services/protocol/flow_keys.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

// Every process holds them all, and one message lists them.
constexpr size_t kMaxTokens = 10'000;
constexpr size_t kMaxBytes = size_t{3} << 20;
// For nodes that are dead or cut off.
constexpr absl::Duration kPatience = absl::Seconds(1);
constexpr size_t kMaxUnconfirmed = 1024;

internal::FlowRow RowNamed(const std::string& name) {
  internal::FlowRow row;
  row.set_key(FlowKey(FlowRowType::kToken, name));
  return row;
}

}  // namespace

TokenTable::TokenTable(Context& context, const FlowRows& rows)
    : context_(context), version_(context.NextTick()) {
  for (auto row = rows.lower_bound(FlowKey(FlowRowType::kToken));
       row != rows.end() && TypeOfFlowKey(row->first) == FlowRowType::kToken; ++row) {
    if (!Decode(row->second, tokens_[row->first.substr(1)])) {
      context_.store.Fail(absl::DataLossError("a stored token cannot be decoded"));
    }
    bytes_ += row->second.size();
  }
}

TokenTable::~TokenTable() {
  for (const auto& [node, follower] : followers_) {
    if (follower.waiting.has_value()) context_.Refuse(*follower.waiting, Context::NotOwned());
  }
  for (const Unconfirmed& each : unconfirmed_) context_.Refuse(each.asker, Context::NotOwned());
}

void TokenTable::Handle(const internal::Request& request, Asker asker) {
  // No answer may come from a coordinator that has been replaced.
  context_.committer.PassFence();
  if (request.has_follow_tokens()) return Follow(request.follow_tokens(), std::move(asker));
  if (request.has_list_tokens()) return List(asker);
  if (unconfirmed_.size() >= kMaxUnconfirmed) {
    return context_.Refuse(asker, absl::ResourceExhaustedError(
                                      "the server is at its limit of 1,024 changes at a time"));
  }
  request.has_create_token() ? Create(request, asker) : Revoke(request, asker);
}

void TokenTable::Create(const internal::Request& request, const Asker& asker) {
  const internal::StoredToken& stored = request.create_token();
  const std::string& name = stored.token().name();
  if (const auto old = tokens_.find(name); old != tokens_.end()) {
    // The router has sent it again.
    if (old->second.digest() == stored.digest()) {
      Reached<"a new token comes again">();
      return AnswerOnceKnown(asker);
    }
    return context_.Refuse(asker, absl::AlreadyExistsError("there is a token " + Quoted(name) +
                                                           "; revoke it, or choose another name"));
  }
  if (tokens_.size() >= kMaxTokens || bytes_ >= kMaxBytes) {
    return context_.Refuse(asker,
                           absl::ResourceExhaustedError(
                               "the stored tokens are at their limit of 10,000, or of 3 MiB"));
  }
  tokens_.emplace(name, stored);
  bytes_ += stored.ByteSizeLong();
  internal::FlowRow row = RowNamed(name);
  row.set_value(stored.SerializeAsString());
  Commit(request, asker, row);
}

void TokenTable::Revoke(const internal::Request& request, const Asker& asker) {
  const std::string& name = request.revoke_token();
  const auto gone = tokens_.extract(name);
  if (gone.empty()) {
    return context_.Refuse(asker, absl::NotFoundError("there is no token " + Quoted(name)));
  }
  bytes_ -= gone.mapped().ByteSizeLong();
  Commit(request, asker, RowNamed(name));
}

void TokenTable::Commit(const internal::Request& request, const Asker& asker,
                        const internal::FlowRow& row) {
  context_.committer.Open().SetFlowRow(row);
  Audit(context_, asker.caller, AuditEntryOf(request));
  version_ = context_.NextTick();
  for (auto& [node, follower] : followers_) {
    if (follower.waiting.has_value()) context_.Tell(*follower.waiting, AllTokens());
    follower.waiting.reset();
  }
  AnswerOnceKnown(asker);
}

void TokenTable::List(const Asker& asker) {
  internal::Reply reply;
  v1::ListTokensResponse& list = *reply.mutable_token_list();
  for (const auto& [name, stored] : tokens_) *list.add_tokens() = stored.token();
  context_.Tell(asker, std::move(reply));
}

void TokenTable::Follow(const internal::FollowTokens& follow, Asker asker) {
  if (follow.version() != version_) {
    // It has confirmed an earlier change. Another coordinator's version is below all of this one's.
    if (const auto known = followers_.find(follow.node());
        known != followers_.end() && follow.version() < version_) {
      known->second.version = std::max(known->second.version, follow.version());
      answerer_.Soon();
    }
    return context_.Tell(asker, AllTokens());
  }
  context_.TellUnderWay(asker);
  followers_[follow.node()] = {version_, std::move(asker)};
  answerer_.Soon();
}

void TokenTable::DropDisconnected() {
  std::erase_if(followers_, [](const auto& each) {
    return each.second.waiting.has_value() && !each.second.waiting->replier->connected();
  });
}

void TokenTable::AnswerOnceKnown(Asker asker) {
  context_.TellUnderWay(asker);
  Unconfirmed& pending = unconfirmed_.emplace_back(context_.loop);
  pending.asker = std::move(asker);
  pending.version = version_;
  pending.patience.Start(kPatience, [this] { answerer_.Soon(); });
  answerer_.Soon();
}

void TokenTable::AnswerConfirmed() {
  unconfirmed_.remove_if([this](const Unconfirmed& each) {
    const bool confirmed = AllNodesHave(each.version);
    if (!confirmed && each.patience.active()) return false;
    internal::Reply reply;
    if (!confirmed) {
      Reached<"a token's change is answered unconfirmed">();
      reply.add_warnings(
          "the change is stored, but a node has not confirmed it, and goes on as before until it "
          "hears of it; see `gyre status`");
    }
    context_.Tell(each.asker, std::move(reply));
    return true;
  });
}

bool TokenTable::AllNodesHave(uint64_t version) const {
  return std::ranges::all_of(context_.router.members(), [&](uint64_t incarnation) {
    const auto follower = followers_.find(NodeOf(incarnation));
    return follower != followers_.end() && follower->second.version >= version;
  });
}

internal::Reply TokenTable::AllTokens() const {
  internal::Reply reply;
  internal::StoredTokens& all = *reply.mutable_tokens();
  all.set_version(version_);
  for (const auto& [name, stored] : tokens_) {
    (*all.mutable_by_digest())[stored.digest()] = stored.token();
  }
  return reply;
}

}  // namespace gyre
