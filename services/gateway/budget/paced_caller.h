// A router's caller whose replies go to a client, which may be slow to read them.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "gyre/internal/peer.pb.h"
#include "services/gateway/budget/output_budget.h"
#include "services/protocol/shared_reply.h"
#include "services/routing/router.h"

namespace gyre {

// It has the owner of a large stored result, payload or state say only how large that is, and
// fetches it once the budget has room. Until then the request holds up no other, and takes next to
// no memory anywhere. Used on the loop's thread.
class PacedCaller : public Router::Caller {
 public:
  PacedCaller(Router& router, OutputBudget& budget);
  ~PacedCaller() override;

 protected:
  // These three are as in Router::Caller.
  void Send(uint64_t tag, internal::Request& request);
  void Close();
  bool idle() const { return Caller::idle() && fetches_.empty(); }

  // Takes the place of OnReply. A reply that was fetched comes through OnSharedReply.
  virtual void OnAnswer(uint64_t tag, internal::Reply& reply, bool last) = 0;
  void OnSharedReply(uint64_t tag, const std::shared_ptr<const SharedReply>& reply,
                     bool last) override;
  // If not, OnAnswer gets the reply with `deferred`.
  virtual bool wants_large_replies() const { return true; }

 private:
  class Fetch;

  void OnReply(uint64_t tag, internal::Reply& reply, bool last) final;
  void OnAbort(const absl::Status& reason) override = 0;

  Router& fetch_router_;
  OutputBudget& budget_;
  std::list<std::unique_ptr<Fetch>> fetches_;
};

// What `make` makes of the reply, which clients that get an equal reply in the same `form` share.
OutputBudget::Bytes Render(OutputBudget& budget, const SharedReply& reply, std::string_view form,
                           absl::FunctionRef<std::string()> make);

}  // namespace gyre
