// A store as the engine sees it: a journal, a checkpointer and lookups, over one back end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "services/store/actors/checkpointer.h"
#include "services/store/actors/journal.h"
#include "services/store/actors/lookups.h"

namespace gyre {

// Used on the loop's thread. All of its callbacks run in its user's turn.
//
// Its user keeps in memory whatever it has changed until told that it is checkpointed. That news,
// and the answer to a claim, wait behind the lookups made so far. So the answer to a lookup is up
// to date about everything that is not in memory when it arrives.
class Store {
 public:
  struct Observer {
    // The outstanding commit is durable.
    Callback on_durable;
    // After every checkpoint, even one with nothing to do.
    absl::AnyInvocable<void(JournalPosition, BlockRange)> on_checkpointed;
  };

  // `commit_time` must outlive it.
  Store(Service& user, StoreAccess access, Histogram& commit_time, Observer observer);

  // One may be outstanding at a time.
  void Commit(SealedCommit commit) { (*journal_)->Send(&Journal::Append, std::move(commit)); }

  // These are as in Checkpointer. A claim's request is used on another thread.
  void Sync(Callback done);
  void Claim(ClaimRequest request, Checkpointer::OnClaimed done);
  void Release(std::vector<Partition> partitions, Callback done);

  // These are as in Lookups.
  void Find(Lookup lookup, Lookups::OnFound done) {
    lookups_->Find(std::move(lookup), std::move(done));
  }
  void AfterLookups(Callback done) { lookups_->After(std::move(done)); }

  // Whether memory can be trusted now. The back end refuses the commits of an incarnation that has
  // been replaced, but an answer from memory never gets that far. It fails once no renewal can
  // come.
  bool CheckLease();
  // Whether another node could take this one for dead.
  bool shared() const { return access_.options.lease_until_ns != nullptr; }

  // Ends the incarnation, as if it had died with nothing running.
  void Fail(const absl::Status& status) { access_.Fail(status); }

  // Waits for the threads and closes the back end. It blocks, so call it once the loop has ended,
  // and call nothing after it.
  absl::Status Close();

 private:
  void OnDurable(JournalPosition position);
  void OnCheckpointed(JournalPosition position, BlockRange blocks);
  // Calling the result sends `done` to the user.
  Callback ForUser(Callback done) const;

  Service& user_;
  StoreAccess access_;
  Observer observer_;
  // Last, so that their threads end before anything that they use.
  std::optional<Lookups> lookups_;
  std::optional<Spawned<Checkpointer>> checkpointer_;
  std::optional<Spawned<Journal>> journal_;
};

}  // namespace gyre
