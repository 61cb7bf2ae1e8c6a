// An actor's state and its events.

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/json/job_check.h"
#include "services/json/job_json.h"
#include "services/protocol/requests.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

template <typename Message>
absl::Status NameActor(const Call& call, Message& message) {
  const std::string& kind = call.http.arguments[0];
  const std::string& key = call.http.arguments[1];
  message.set_kind(kind);
  message.set_key(key);
  const absl::Status text = CheckUtf8("key", key);
  return text.ok() ? CheckNamesActor(kind, key) : text;
}

Responding GetState(Call& call) {
  internal::Request request;
  if (absl::Status named = NameActor(call, *request.mutable_state()); !named.ok()) co_return named;
  const absl::StatusOr<uint64_t> max_bytes = MaxBytesIn(call);
  if (!max_bytes.ok()) co_return max_bytes.status();
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  const v1::GetStateRequest& name = request.state();
  const v1::WatchResponse& actor = (*reply)->get().actor();
  const auto json = [&] {
    return ActorAsJson(name.kind(), name.key(), actor.state(), actor.version(), *max_bytes);
  };
  co_return SharedResponse(
      call, **reply, absl::StrCat("actor/", *max_bytes, "/", name.kind(), "/", name.key()), json);
}

std::string EventsIn(const v1::WatchResponse& news) {
  std::string events = news.has_state() ? ServerSentEvent("state", StateAsJson(news).Line()) : "";
  for (const std::string& event : news.events()) {
    events += ServerSentEvent("event", EventAsJson(news, event).Line());
  }
  return events;
}

Responding Watch(Call& call) {
  internal::Request request;
  if (absl::Status named = NameActor(call, *request.mutable_watch()); !named.ok()) co_return named;
  AwaitedRequest awaited(call.router, call.budget, call.http.caller, std::move(request));
  while (true) {
    const SharedAnswer reply = co_await awaited.Next();
    if (!reply.ok()) co_return reply.status();
    const auto events = [&reply] { return EventsIn((*reply)->get().actor()); };
    if (!call.events.Send(Render(call.budget, **reply, "events", events))) {
      co_return absl::ResourceExhaustedError("the watcher is too slow: it fell 16 MiB behind");
    }
    if (!(*reply)->get().more()) {
      co_return absl::UnavailableError("the watch has ended; watch again");
    }
  }
}

}  // namespace

std::vector<Route> ActorRoutes() {
  return {
      {"GET", "/v1/actors/{kind}/{key}", {"max_bytes"}, GetState, Access::kRead},
      {"GET", "/v1/actors/{kind}/{key}/events", {}, Watch, Access::kRead},
  };
}

}  // namespace gyre::web
