#include "services/engine/query/listings.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "services/engine/query/searches.h"

namespace gyre {
namespace {

constexpr size_t kMaxLists = 64;
constexpr size_t kMaxTrees = 16;

// `running` is how many of its sort are in progress.
absl::Status CheckRoomForSearch(const internal::Request& request, size_t running) {
  if (running < (request.has_tree() ? kMaxTrees : kMaxLists)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      request.has_tree()
          ? absl::StrCat("the kernel is at its limit of ", kMaxTrees, " trees at a time")
          : absl::StrCat("the server is at its limit of ", kMaxLists, " lists at a time"));
}

Searching Search(Context& context, const internal::Request& request, const SharedCaller& caller) {
  if (request.has_list()) return FindJobs(context, request.list(), caller);
  if (request.has_count_errors()) return CountErrors(context, request.count_errors(), caller);
  if (request.has_change_jobs()) return ChangeJobs(context, request, caller);
  if (request.has_purge()) return Purge(context, request, caller);
  if (request.has_find_actors()) return FindActors(context, request.find_actors(), caller);
  if (request.has_tree()) return WalkTree(context, request.tree(), caller);
  if (request.has_list_audit()) return ListAudit(context, request.list_audit());
  return ListSchedules(context, request.list_schedules(), caller);
}

}  // namespace

void Listings::Start(const internal::Request& request, Asker asker) {
  Running& running = request.has_tree() ? trees_ : lists_;
  if (const absl::Status room = CheckRoomForSearch(request, running.size()); !room.ok()) {
    return context_.Refuse(asker, room);
  }
  // At once, since its router may be holding the requests that this makes.
  context_.TellUnderWay(asker);
  const uint64_t number = started_++;
  Task<>& task = running[number] = Respond(request, std::move(asker));
  task.Start(context_.loop, [&running, number] { running.erase(number); });
}

Task<> Listings::Respond(internal::Request request, Asker asker) {
  absl::StatusOr<internal::Reply> reply = co_await Search(context_, request, asker.caller);
  context_.Tell(asker, reply.ok() ? *std::move(reply) : ErrorReply(0, reply.status()));
}

}  // namespace gyre
