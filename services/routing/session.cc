#include "services/routing/session.h"

#include <algorithm>

namespace gyre {
namespace {

void Deliver(Deliveries::Delivery& delivery) {
  Session& session = *delivery.session;
  if (session.closed) return;
  session.unfinished -= delivery.finished;
  session.submitting_bytes -= delivery.freed_bytes;
  session.closed = delivery.answer.aborted;
  if (!delivery.silent) session.on_answer(delivery.answer);
}

}  // namespace

Deliveries::Delivery& Deliveries::Add(const std::shared_ptr<Session>& session) {
  auto batch = std::ranges::find(batches_, session->owner, [](auto& each) { return each.first; });
  if (batch == batches_.end()) batch = batches_.emplace(batch, session->owner, 0);
  router_.Soon(*this);
  Delivery& delivery = batch->second.emplace_back();
  delivery.session = session;
  return delivery;
}

void Deliveries::Run() {
  for (auto& [owner, batch] : batches_) {
    owner.Post([batch = std::move(batch)]() mutable { std::ranges::for_each(batch, Deliver); });
  }
  batches_.clear();
}

}  // namespace gyre
