#include "services/engine/flow/coordinator.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/engine/commit/audit.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

// For kernels that are dead, blocked or cut off.
constexpr absl::Duration kPatience = absl::Seconds(1);
constexpr size_t kMaxUnconfirmed = 1024;
constexpr size_t kRuleBytesPerDispatch = size_t{1} << 20;

std::set<std::string> KindsIn(const internal::FlowChange& change) {
  std::set<std::string> kinds(change.set_limit().kinds().begin(), change.set_limit().kinds().end());
  kinds.insert({change.set_kind().settings().kind(), change.pause().kind()});
  kinds.erase("");
  return kinds;
}

}  // namespace

Coordinator::Coordinator(Context& context, const FlowRows& rows, const Rules& rules)
    : context_(context),
      settings_(context, rows, [this](const internal::FlowRow& row) { OnRow(row); }),
      lender_(context, rows, rules,
              [this](Lender::Dispatches dispatches) {
                for (auto& [session, dispatch] : dispatches) Send(session, std::move(dispatch));
              }),
      limits_version_(settings_.version()) {}

Coordinator::~Coordinator() {
  for (const auto& [id, session] : sessions_) context_.Refuse(session.asker, Context::NotOwned());
  for (const Unconfirmed& each : unconfirmed_) context_.Refuse(each.asker, Context::NotOwned());
}

void Coordinator::Change(const internal::Request& request, Asker asker) {
  const internal::FlowChange& change = request.change_flow();
  if (unconfirmed_.size() >= kMaxUnconfirmed) {
    return context_.Refuse(asker, absl::ResourceExhaustedError(absl::StrCat(
                                      "the server is at its limit of ", kMaxUnconfirmed,
                                      " changes of flow control at a time")));
  }
  // Even one that changes nothing must not be answered by a coordinator that has been replaced.
  context_.committer.PassFence();
  const uint64_t before = settings_.version();
  absl::StatusOr<internal::FlowChanged> changed = settings_.Change(change);
  if (!changed.ok()) return context_.Refuse(asker, changed.status());
  if (settings_.version() != before) Audit(context_, asker.caller, AuditEntryOf(request));
  // At once, since its router may be holding that kernel's confirmation.
  context_.TellUnderWay(asker);

  Unconfirmed& pending = unconfirmed_.emplace_back(context_.loop);
  pending.asker = std::move(asker);
  pending.changed = *std::move(changed);
  pending.version = settings_.version();
  pending.unknown_kinds = KindsIn(change);
  pending.patience.Start(kPatience, [this] { answerer_.Soon(); });
  internal::Dispatch question;
  question.set_confirm(true);
  for (const std::string& kind : pending.unknown_kinds) question.add_asked_kinds(kind);
  for (const auto& [id, session] : sessions_) Send(id, question);
  context_.committer.Checkpoint([this, &pending, alive = std::weak_ptr(alive_)] {
    if (alive.expired()) return;
    pending.in_tables = true;
    answerer_.Soon();
  });
}

void Coordinator::AnswerConfirmed() {
  unconfirmed_.remove_if([this](Unconfirmed& each) {
    if (!each.in_tables || (!each.confirmed.all() && each.patience.active())) return false;
    for (const std::string& kind : each.unknown_kinds) {
      each.changed.add_warnings(absl::StrCat("no job or worker of the kind ", kind,
                                             " has been seen; is the name right?"));
    }
    if (!each.confirmed.all()) {
      Reached<"a change is answered unconfirmed">();
      each.changed.add_warnings(
          "the change is stored, but a kernel that is blocked or out of reach has not confirmed "
          "it, and goes on as before until it hears of it; see `gyre status`");
    }
    internal::Reply reply;
    *reply.mutable_flow_changed() = std::move(each.changed);
    context_.Tell(each.asker, std::move(reply));
    return true;
  });
}

void Coordinator::OnRow(const internal::FlowRow& row) {
  if (TypeOfFlowKey(row.key()) == FlowRowType::kLimit) {
    v1::Limit limit;
    const bool exists = row.has_value() && Decode(row.value(), limit);
    lender_.SetLimit(row.key().substr(1), exists ? &limit : nullptr);
    limits_version_ = settings_.version();
  }
  internal::Dispatch dispatch;
  dispatch.set_version(settings_.version());
  *dispatch.add_rules() = row;
  for (const auto& [id, session] : sessions_) Send(id, dispatch);
}

void Coordinator::List(const v1::ListFlowRequest& request, const Asker& asker) {
  context_.committer.PassFence();
  absl::StatusOr<v1::ListFlowResponse> page = settings_.List(request.page_token(), asker.scope());
  if (!page.ok()) return context_.Refuse(asker, page.status());
  internal::Reply reply;
  *reply.mutable_flow() = *std::move(page);
  if (!reply.flow().limits().empty()) lender_.limits().Publish();
  for (v1::LimitStatus& status : *reply.mutable_flow()->mutable_limits()) {
    lender_.limits().Describe(status);
  }
  context_.Tell(asker, std::move(reply));
}

void Coordinator::AddSnooze(const v1::Hold& snooze, const Asker& asker) {
  settings_.AddSnooze(snooze);
  context_.Tell(asker, {});
}

void Coordinator::Follow(uint64_t version, Asker asker) {
  if (!asker.replier->connected()) return;
  // Another coordinator may have used the same tick, but not for the same request.
  const uint64_t id = context_.NextTick() ^ (asker.number << 56);
  sessions_[id].asker = std::move(asker);
  internal::Dispatch dispatch;
  dispatch.set_session(id);
  if (version != settings_.version()) {
    size_t bytes = 0;
    for (const auto& [key, value] : settings_.rows()) {
      if (bytes >= kRuleBytesPerDispatch) {
        dispatch.set_whole(true);
        dispatch.set_more_rules(true);
        Send(id, std::exchange(dispatch, {}));
        bytes = 0;
      }
      internal::FlowRow& row = *dispatch.add_rules();
      row.set_key(key);
      row.set_value(value);
      bytes += key.size() + value.size();
    }
    dispatch.set_whole(true);
    dispatch.set_version(settings_.version());
  }
  for (const Unconfirmed& each : unconfirmed_) {
    dispatch.set_confirm(true);
    for (const std::string& kind : each.unknown_kinds) dispatch.add_asked_kinds(kind);
  }
  Send(id, std::move(dispatch));
}

void Coordinator::Exchange(const internal::Exchange& exchange, const Asker& asker) {
  const auto found = sessions_.find(exchange.session());
  if (found == sessions_.end()) {
    return context_.Refuse(asker, absl::AbortedError("the session has ended"));
  }
  context_.Tell(asker, {});
  Session& session = found->second;
  if (exchange.sequence() <= session.sequence) return;
  const Context::Instant instant(context_);
  session.sequence = exchange.sequence();
  session.heard_ns = context_.NowNs();
  session.exchange_sent_ns = exchange.sent_ns();
  lender_.Take(exchange, /*current=*/exchange.version() >= limits_version_);
  for (Unconfirmed& each : unconfirmed_) {
    for (const std::string& kind : exchange.known_kinds()) each.unknown_kinds.erase(kind);
    if (exchange.version() < each.version) continue;
    for (const Partition partition : exchange.partitions()) {
      each.confirmed.set(partition % kPartitionCount);
    }
    answerer_.Soon();
  }
}

// Its time is that of its sending, which tells the kernel more of this clock than any earlier.
void Coordinator::Send(uint64_t session, internal::Dispatch dispatch) {
  const Session& to = sessions_.at(session);
  dispatch.set_heard_ns(to.heard_ns);
  dispatch.set_exchange_sent_ns(to.exchange_sent_ns);
  context_.committer.WhenDurable(
      [&loop = context_.loop, asker = to.asker, dispatch = std::move(dispatch)]() mutable {
        std::vector<Reply> replies(1);
        internal::Reply& reply = replies.front().head;
        reply.set_number(asker.number);
        reply.set_more(true);
        dispatch.set_sent_ns(loop.NowNs());
        *reply.mutable_dispatch() = std::move(dispatch);
        asker.replier->Send(std::move(replies));
      });
}

template <typename Predicate>
void Coordinator::EndSessions(Predicate gone) {
  std::erase_if(sessions_, [&](const auto& each) {
    if (!gone(each.second.asker)) return false;
    lender_.EndSession(each.first);
    return true;
  });
}

void Coordinator::Withdraw(const Asker& asker) {
  EndSessions([&asker](const Asker& each) { return each == asker; });
}

void Coordinator::DropDisconnected() {
  EndSessions([](const Asker& each) { return !each.replier->connected(); });
}

}  // namespace gyre
