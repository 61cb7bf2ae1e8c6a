#include "services/engine/flow/borrower.h"

#include <utility>

namespace gyre {
namespace {

// An exchange has its session's number as its tag.
constexpr uint64_t kFollowTag = 0;

}  // namespace

Borrower::Borrower(Context& context, WorkingSet& jobs)
    : context_(context), jobs_(jobs), reconnect_(context.loop) {
  reconnect_.Unref();
}

void Borrower::OnPartitionsChanged() {
  gates_.Recount();
  follower_.Soon();
}

void Borrower::Follow() {
  if (context_.stats.partitions.Get() == 0) {
    requester_.reset();
    session_ = 0;
  } else if (!requester_.has_value()) {
    Connect();
  } else if (session_ != 0 && !asked_kinds_.has_value()) {
    // A change may be waiting to hear from these partitions.
    asked_kinds_.emplace();
    reporter_.Soon();
  }
}

void Borrower::Connect() {
  reconnect_.Stop();
  requester_.emplace(context_.engine, context_.router,
                     [this](const Answer& answer) { OnAnswer(answer); });
  internal::Request request;
  request.set_follow(jobs_.rules().version());
  requester_->Send(kFollowTag, std::move(request));
}

void Borrower::OnAnswer(const Answer& answer) {
  const bool refused = answer.head().report().code() != 0;
  if (answer.aborted || (refused && (answer.tag == kFollowTag || answer.tag == session_))) {
    session_ = 0;
    reconnect_.Start(Requester::kAskAgainAfter, [this] { Follow(); });
    requester_.reset();
  } else if (answer.tag == kFollowTag) {
    Take(answer.head().dispatch());
  } else if (answer.tag == session_) {
    exchanging_ = false;
    reporter_.Soon();
  }
}

void Borrower::Take(const internal::Dispatch& dispatch) {
  const Context::Instant instant(context_);
  if (dispatch.session() != 0) {
    session_ = dispatch.session();
    sequence_ = 0;
    exchanging_ = false;
    clock_ = {};
    arriving_rules_.clear();
    gates_.Recount();
  }
  TakeRules(dispatch);
  if (dispatch.confirm()) {
    if (!asked_kinds_.has_value()) asked_kinds_.emplace();
    asked_kinds_->insert(dispatch.asked_kinds().begin(), dispatch.asked_kinds().end());
    reporter_.Soon();
  }
  if (dispatch.gates().empty()) return;
  clock_.Observe(dispatch, context_.NowNs());
  for (const internal::GateNews& news : dispatch.gates()) gates_.Take(news, clock_);
}

void Borrower::TakeRules(const internal::Dispatch& dispatch) {
  if (!dispatch.whole()) return jobs_.rules().Change(dispatch.version(), dispatch.rules());
  for (const internal::FlowRow& row : dispatch.rules()) arriving_rules_[row.key()] = row.value();
  if (dispatch.more_rules()) return;
  jobs_.rules().Replace(dispatch.version(), std::exchange(arriving_rules_, {}));
  // A census that was taken while they were arriving counts for nothing.
  gates_.Recount();
}

void Borrower::Report() {
  if (session_ == 0 || exchanging_ || gates_.counting()) return;
  if (!gates_.has_report() && !asked_kinds_.has_value()) return;
  internal::Request request;
  internal::Exchange& exchange = *request.mutable_exchange();
  exchange.set_session(session_);
  exchange.set_sequence(++sequence_);
  exchange.set_version(jobs_.rules().version());
  exchange.set_lead_ns(clock_.lead_ns());
  if (gates_.census_due()) {
    // The commit passes the store's fence, and puts the tick below all of a later owner's.
    context_.committer.Open();
    exchange.set_tick(context_.NextTick());
  }
  const bool confirms = gates_.census_due() || asked_kinds_.has_value();
  for (Partition partition = 0; confirms && partition < kPartitionCount; ++partition) {
    if (jobs_.owned(partition) != nullptr) exchange.add_partitions(partition);
  }
  for (const std::string& kind :
       std::exchange(asked_kinds_, {}).value_or(std::set<std::string>())) {
    const bool known = context_.kinds.StatsFor(kind).name.Get() == kind;
    if (known || context_.settings.policies.contains(kind)) exchange.add_known_kinds(kind);
  }
  const bool waits = gates_.Report(exchange) || confirms;
  exchanging_ = true;
  auto send = [this, session = session_, request = std::move(request)]() mutable {
    if (session != session_) return;
    request.mutable_exchange()->set_sent_ns(context_.loop.NowNs());
    requester_->Send(session, std::move(request));
  };
  // A crash must not bring back a lease whose permit has gone to another.
  waits ? context_.committer.WhenDurable(std::move(send)) : send();
}

}  // namespace gyre
