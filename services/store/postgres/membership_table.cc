#include "services/store/postgres/membership_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "kernel/io/address.h"
#include "services/common/log.h"
#include "services/common/node.h"
#include "services/protocol/wire.h"
#include "services/store/format.h"
#include "services/store/postgres/migration.h"
#include "services/store/postgres/sessions.h"
#include "services/store/postgres/tables/schema.h"

namespace gyre {
namespace {

using postgres::Database;
using postgres::Integers;
using postgres::Rows;

constexpr absl::Duration kMinPatience = absl::Seconds(3);
constexpr int kAssignTries = 8;
constexpr char kNotify[] = "NOTIFY gyre";

// A supervisor's connection is named as if it were its node's incarnation 0.
uint64_t SupervisorOf(uint64_t node) { return node << 32; }

std::string WithHost(const std::string& address, int socket) {
  const Address given = Address::Parse(address).value_or(Address());
  if (given.host() != "0.0.0.0" && given.host() != "::") return address;
  const Address local = Address::LocalOf(socket).value_or(Address());
  const std::string host = local.family() == AF_INET    ? local.host()
                           : local.family() == AF_INET6 ? "[" + local.host() + "]"
                                                        : "127.0.0.1";
  return absl::StrCat(host, ":", given.port());
}

void Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (!Decode(bytes, message)) Database::Damaged("the list of nodes cannot be decoded");
}

bool IsDead(const internal::ClusterView& view, uint64_t incarnation) {
  const auto node = std::ranges::find(view.nodes(), NodeOf(incarnation), &internal::NodeReport::id);
  return node == view.nodes().end() || (incarnation < node->next_incarnation() &&
                                        std::ranges::count(node->living(), incarnation) == 0);
}

}  // namespace

MembershipTable::MembershipTable(std::string url, absl::Duration lease, Planner planner)
    : url_(std::move(url)), lease_(lease), planner_(planner) {}

MembershipTable::~MembershipTable() = default;

absl::StatusOr<MembershipTable::Pulse> MembershipTable::Beat(internal::NodeReport report) {
  absl::StatusOr<Pulse> result = CatchStoreErrors([&] {
    if (database_ == nullptr || report.id() != node_) Connect(report.id());
    database_->TakeNotifications();
    report.set_address(WithHost(report.address(), database_->socket()));
    Pulse pulse{.lease_until_ns = DeadlineNs(MonotonicNs(), lease_),
                .socket = database_->socket(),
                .url = url_};
    if (report.id() == node_) {
      Renew(report.SerializeAsString());
    } else {
      Join(report.id(), report.SerializeAsString());
    }
    pulse.until_an_expiry = Expel(AllowanceForOthers());
    for (int tries = 0; tries < kAssignTries; ++tries) {
      pulse.view = Read();
      if (Reassign(pulse.view)) break;
    }
    Disconnect(Integers::Of(pulse.view.dead()));
    pulse.outdated = database_->TakeNotifications();
    return pulse;
  });
  if (!result.ok()) {
    database_.reset();
    report_.clear();
  }
  return result;
}

absl::Status MembershipTable::Leave() {
  if (database_ == nullptr) return absl::UnavailableError("the database is away");
  return CatchStoreErrors([this] {
    database_->Send("DELETE FROM nodes WHERE id = $1", node_);
    database_->Query(kNotify);
  });
}

void MembershipTable::Connect(uint32_t node) {
  // This leaves time to try a new connection before the node gives up.
  const absl::Duration patience = std::max(kMinPatience, lease_ / 2);
  database_.reset();
  database_ =
      std::make_unique<Database>(url_, SupervisorOf(node), patience, Database::Pooler::kCheck);
  url_ = database_->url();
  // A commit that waits for a standby keeps its connection after its client has given up.
  if (AwaitsStandby(*database_, patience)) {
    postgres::Throw("commits are waiting for a synchronous standby");
  }
  if (StoredFormat(*database_) == 1) {
    // It may take longer than a lease's renewal is allowed to.
    Database patient(url_, SupervisorOf(node));
    Migrate(patient);
  }
  PrepareTables(*database_);
  database_->Query("LISTEN gyre");
}

void MembershipTable::Disconnect(const Integers& incarnations) {
  if (EndSessions(*database_, incarnations) == 0 || std::exchange(warned_of_rights_, true)) return;
  LogWarning(
      "this node's role may not end a dead node's connections, so a takeover may have to wait for "
      "their locks; give all nodes one login role, or grant it pg_signal_backend");
}

void MembershipTable::Join(uint32_t node, const std::string& report) {
  if (database_->Row("SELECT current_setting('fsync')::boolean").Integer(0) == 0) {
    LogWarning("PostgreSQL runs with fsync off, so a power cut can lose acknowledged jobs");
  }
  Integers former;
  if (node_ != 0) former.Add(SupervisorOf(node_));
  Disconnect(former);
  // An earlier try may have gone unanswered and yet succeeded.
  database_->Send("DELETE FROM nodes WHERE id IN ($1, $2)", node_, node);
  database_->Send("INSERT INTO nodes VALUES($1, now() + $2 * interval '1 ms', $3, $4)", node,
                  absl::ToInt64Milliseconds(lease_), report, kFormat);
  database_->Query(kNotify);
  // A node that has raised the format meanwhile did not see that row.
  RequireCurrentFormat(*database_);
  node_ = node;
  report_ = report;
}

void MembershipTable::Renew(const std::string& report) {
  if (report != report_) {
    database_->Send("UPDATE nodes SET report = $2 WHERE id = $1", node_, report);
    database_->Send(kNotify);
  }
  const Rows renewed =
      database_->Query("UPDATE nodes SET expires = now() + $2 * interval '1 ms' WHERE id = $1",
                       node_, absl::ToInt64Milliseconds(lease_));
  if (renewed.changed() == 0) {
    throw StoreError("another node took this one for dead", absl::StatusCode::kAborted);
  }
  report_ = report;
}

// Whatever has held up this node's renewals may have held up all, so the others get time for
// theirs.
absl::Duration MembershipTable::AllowanceForOthers() {
  const int64_t now_ns = MonotonicNs();
  if (absl::Nanoseconds(now_ns - std::exchange(renewed_ns_, now_ns)) > lease_ / 2) {
    steady_since_ns_ = now_ns;
  }
  return absl::Nanoseconds(now_ns - steady_since_ns_) >= lease_ ? absl::ZeroDuration()
                                                                : kRenewalGrace;
}

// Returns the time until the next of those that remain is as late.
absl::Duration MembershipTable::Expel(absl::Duration allowance) {
  Integers supervisors;
  absl::Duration next = absl::InfiniteDuration();
  for (Rows others = database_->Query(
           "SELECT id, ceil(extract(epoch FROM expires - now()) * 1000)::bigint FROM nodes "
           "WHERE id <> $1",
           node_);
       others.Next();) {
    const absl::Duration left =
        absl::Milliseconds(static_cast<int64_t>(others.Integer(1))) + allowance;
    if (left > absl::ZeroDuration()) {
      next = std::min(next, left);
    } else {
      supervisors.Add(SupervisorOf(others.Integer(0)));
    }
  }
  if (supervisors.count() == 0) return next;
  Disconnect(supervisors);
  database_->Send(kNotify);
  for (Rows gone = database_->Query(
           "DELETE FROM nodes WHERE id <> $1 AND expires <= now() - $2 * interval '1 ms' "
           "RETURNING report",
           node_, absl::ToInt64Milliseconds(allowance));
       gone.Next();) {
    internal::NodeReport node;
    Parse(gone.Bytes(0), node);
    LogWarning("a node has let its lease run out, and is taken for dead",
               {{"node", node.address()}});
  }
  return next;
}

// The nodes come last. A node joins before it takes partitions or starts a kernel, so one that
// those name and that is then missing has really gone.
internal::ClusterView MembershipTable::Read() {
  internal::ClusterView view;
  const Rows cluster = database_->Row("SELECT key, placement FROM cluster");
  view.set_key(std::string(cluster.Bytes(0)));
  assignment_ = cluster.Bytes(1);
  Parse(assignment_, *view.mutable_assignment());
  Rows incarnations = database_->Query("SELECT id FROM incarnations ORDER BY id");
  for (Rows nodes = database_->Query("SELECT report FROM nodes ORDER BY id"); nodes.Next();) {
    Parse(nodes.Bytes(0), *view.add_nodes());
  }
  while (incarnations.Next()) {
    if (IsDead(view, incarnations.Integer(0))) view.add_dead(incarnations.Integer(0));
  }
  return view;
}

// Returns false if another node has changed the assignment since it was read.
bool MembershipTable::Reassign(internal::ClusterView& view) {
  internal::PartitionAssignment wanted = planner_(view);
  if (std::ranges::equal(wanted.slots(), view.assignment().slots())) return true;
  database_->Send(kNotify);
  const Rows changed = database_->Query("UPDATE cluster SET placement = $2 WHERE placement = $1",
                                        assignment_, wanted.SerializeAsString());
  if (changed.changed() == 0) return false;
  *view.mutable_assignment() = std::move(wanted);
  return true;
}

}  // namespace gyre
