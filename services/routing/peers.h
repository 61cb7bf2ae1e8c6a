// The links between a kernel and the others: Unix sockets on its machine, and TLS beyond.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "kernel/io/listener.h"
#include "kernel/task_scope.h"
#include "services/routing/node_links.h"
#include "services/routing/replier.h"
#include "services/routing/router.h"

namespace gyre {

// Gives this kernel's engine the requests of every router, and this kernel's router the replies of
// every engine. It is a part of the router's service, and is used on the loop's thread.
class Peers final : private Transport {
 public:
  using RequestHandler = absl::AnyInvocable<void(std::vector<Request>, std::shared_ptr<Replier>)>;

  // A supervisor, which only asks, is incarnation 0 and does not listen.
  Peers(const ServiceHost& host, uint64_t incarnation);
  ~Peers() override;

  Router& router() { return *router_; }

  // Starts to take requests from processes of the same user, and returns the address for them.
  // `on_disconnected` is called when a replier has stopped being connected, perhaps inside its
  // Send.
  absl::StatusOr<std::string> Listen(RequestHandler handler, Callback on_disconnected);

  // Takes a link from another node, once it has proved to be one.
  void AcceptLink(Fd socket);

  void SetPlan(const internal::Plan& plan);

 private:
  class LocalReplier;
  class Outgoing;
  class Incoming;

  void Send(uint64_t incarnation, std::vector<Request> requests) override;
  Task<absl::StatusOr<std::unique_ptr<Stream>>> Dial(Address address, uint64_t incarnation);
  void AcceptLocal(Fd connection);
  Task<> Authenticate(Fd socket);
  void Serve(std::unique_ptr<Stream> stream, uint32_t node);
  // Ends the link that is furthest behind, if all together are too far behind.
  void LimitUnread();
  void Lose(uint64_t incarnation);

  const ServiceHost host_;
  Loop& loop_;
  const uint64_t incarnation_;
  RequestHandler handler_;
  Callback on_disconnected_;
  const Spawned<Router> router_;
  const std::shared_ptr<Replier> local_;
  Listener listener_;
  NodeLinks node_links_;
  absl::flat_hash_map<uint64_t, std::string> addresses_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Outgoing>> outgoing_;
  absl::flat_hash_set<std::shared_ptr<Incoming>> incoming_;
  TaskScope handshakes_;
};

}  // namespace gyre
