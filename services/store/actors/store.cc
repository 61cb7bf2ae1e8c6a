#include "services/store/actors/store.h"

#include <functional>
#include <utility>

#include "services/common/node.h"

namespace gyre {

Store::Store(Service& user, StoreAccess access, Histogram& commit_time, Observer observer)
    : user_(user),
      access_(std::move(access)),
      observer_(std::move(observer)),
      lookups_(std::in_place, user, access_),
      checkpointer_(std::in_place, user.host(), access_,
                    std::bind_front(&Store::OnCheckpointed, this)),
      journal_(std::in_place, user.host(), access_, commit_time,
               std::bind_front(&Store::OnDurable, this)) {}

void Store::OnDurable(JournalPosition position) {
  // First, so that a sync which the user asks for on hearing of this commit includes it.
  (*checkpointer_)->Send(&Checkpointer::OnDurable, position);
  user_.mailbox().Post([this] { observer_.on_durable(); });
}

void Store::OnCheckpointed(JournalPosition position, BlockRange blocks) {
  (*journal_)->Send(&Journal::OnCheckpointed, position);
  AfterLookups([this, position, blocks] { observer_.on_checkpointed(position, blocks); });
}

Callback Store::ForUser(Callback done) const {
  return [this, done = std::move(done)]() mutable { user_.mailbox().Post(std::move(done)); };
}

void Store::Sync(Callback done) {
  (*checkpointer_)->Send(&Checkpointer::Sync, ForUser(std::move(done)));
}

void Store::Claim(ClaimRequest request, Checkpointer::OnClaimed done) {
  Checkpointer::OnClaimed later = [this, done = std::move(done)](auto images) mutable {
    AfterLookups([done = std::move(done), images = std::move(images)]() mutable {
      done(std::move(images));
    });
  };
  (*checkpointer_)->Send(&Checkpointer::Claim, std::move(request), std::move(later));
}

void Store::Release(std::vector<Partition> partitions, Callback done) {
  (*checkpointer_)->Send(&Checkpointer::Release, std::move(partitions), ForUser(std::move(done)));
}

bool Store::CheckLease() {
  const Stat* until_ns = access_.options.lease_until_ns;
  if (until_ns == nullptr) return true;
  const int64_t late_ns = user_.loop().NowNs() - until_ns->Get();
  if (late_ns < 0) return true;
  if (absl::Nanoseconds(late_ns) >= kRenewalGrace) {
    Fail(absl::UnavailableError("the node's lease has run out"));
  }
  return false;
}

absl::Status Store::Close() {
  journal_.reset();
  checkpointer_.reset();
  lookups_.reset();
  return access_.failed ? absl::FailedPreconditionError("the store has failed")
                        : access_.backend->Close();
}

}  // namespace gyre
