// Keeps a node in its cluster: it renews the lease, publishes the node's report and reads the
// others'. The database is used on a thread of its own, so the supervisor answers while it is away.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "gyre/internal/cluster.pb.h"
#include "kernel/io/fd_watch.h"
#include "kernel/timer.h"
#include "services/runtime/serial_thread.h"
#include "services/store/postgres/membership_table.h"

namespace gyre {

// Used on the main thread's loop.
class Membership {
 public:
  struct Callbacks {
    // The lease has been renewed. `news` is null if the view is as it was.
    absl::AnyInvocable<void(const internal::ClusterView* news, bool reconnected)> on_renewed;
    // Other nodes may have taken over: end every kernel, and report under a new id.
    Callback on_lapsed;
    // The database will not have this node, and never has had it.
    absl::AnyInvocable<void(const absl::Status&)> on_refused;
  };

  Membership(Loop& loop, std::string url, absl::Duration lease, Callbacks callbacks);

  // Publishes the report soon, if it has changed. The first one joins the cluster.
  void Report(internal::NodeReport report);
  // Takes the node off the list, if the database answers. Later calls do nothing.
  void Leave(Callback done);

  // Whether the last renewal succeeded, and the node has not given up on the next.
  bool connected() const { return connected_; }
  // Whether, besides, the last view took the latest report into account.
  bool current() const { return connected_ && published_ == encoded_; }
  // The database's URL, starting with the host that last answered, so that a new kernel need not
  // wait for one that is silent. Empty until it has been connected.
  const std::string& url() const { return url_; }
  // Why the last renewal failed. Empty if it did not.
  const std::string& last_error() const { return last_error_; }
  // By MonotonicNs; 0 without a lease.
  int64_t lease_until_ns() const { return lease_until_ns_; }

 private:
  void Beat();
  void OnPulse(const MembershipTable::Pulse& pulse);
  void OnFailure(const absl::Status& error);
  absl::Duration UntilLapse() const;
  void Lapse();

  Loop& loop_;
  const absl::Duration beat_every_;
  Callbacks callbacks_;
  internal::NodeReport report_;
  // Encoded, for comparing: the latest report, the last that was published, and the last view.
  std::string encoded_;
  std::string published_;
  std::string view_;
  std::string url_;
  bool connected_ = false;
  bool has_joined_ = false;
  bool beating_ = false;
  bool leaving_ = false;
  std::string last_error_;
  int64_t lease_until_ns_ = 0;
  Timer beat_timer_;
  Timer lease_timer_;
  std::optional<FdWatch> news_;

  MembershipTable table_;  // The thread's.
  std::unique_ptr<SerialThread> thread_;
};

}  // namespace gyre
