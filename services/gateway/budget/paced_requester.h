// A requester whose replies go to a client, which may be slow to read them.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "gyre/internal/peer.pb.h"
#include "services/protocol/shared_reply.h"
#include "services/routing/requester.h"
#include "services/runtime/output_budget.h"

namespace gyre {

// It has the owner of a large stored result, payload or state say only how large that is, and
// fetches it once the budget has room. Until then the request holds up no other, and takes next to
// no memory anywhere. Used on the loop's thread.
class PacedRequester {
 public:
  PacedRequester(Service& owner, Router& router, OutputBudget& budget);
  virtual ~PacedRequester();

 protected:
  // These are as in a Requester.
  void ActFor(SharedCaller caller) { requester_.ActFor(std::move(caller)); }
  void Send(uint64_t tag, internal::Request request);
  void Submit(Submission submission);
  void Close();
  size_t submitting_bytes() const { return requester_.submitting_bytes(); }
  // Roughly the memory of the requests whose large replies wait for room.
  size_t fetching_bytes() const { return fetches_.size() * kFetchBytes; }
  bool idle() const { return requester_.idle() && fetches_.empty(); }

  // A reply that was fetched comes as a shared one.
  virtual void OnAnswer(Answer& answer) = 0;
  // If not, OnAnswer gets the reply with `deferred`.
  virtual bool wants_large_replies() const { return true; }

 private:
  class Fetch;
  static constexpr size_t kFetchBytes = 1024;

  void Take(Answer& answer);

  Service& owner_;
  Router& router_;
  OutputBudget& budget_;
  Requester requester_;
  std::list<std::unique_ptr<Fetch>> fetches_;
};

// What `make` makes of the reply, which clients that get an equal reply in the same `form` share.
OutputBudget::Bytes Render(OutputBudget& budget, const SharedReply& reply, std::string_view form,
                           absl::FunctionRef<std::string()> make);

}  // namespace gyre
