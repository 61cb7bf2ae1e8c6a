// Finds all that descend from a job, by asking their owners for each job and its history.

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "kernel/future.h"
#include "services/engine/query/searches.h"

namespace gyre {
namespace {

constexpr size_t kMaxNodes = 50'000;
// Under the 4 MiB that a gRPC client takes by default.
constexpr size_t kMaxTreeBytes = (size_t{4} << 20) - 1024;

// How many jobs are asked about at a time, and how many of their replies may be large.
constexpr size_t kMaxOpen = 256;
constexpr size_t kMaxLarge = 4;

// With its tag and length.
size_t BytesOf(const v1::TreeNode& node) { return node.ByteSizeLong() + 4; }

v1::JobStatus JobStatusFor(v1::EntryStatus status) {
  switch (status) {
    case v1::ENTRY_STATUS_SUCCEEDED:
      return v1::JOB_STATUS_SUCCEEDED;
    case v1::ENTRY_STATUS_FAILED:
      return v1::JOB_STATUS_FAILED;
    case v1::ENTRY_STATUS_CANCELLED:
      return v1::JOB_STATUS_CANCELLED;
    default:
      return v1::JOB_STATUS_UNSPECIFIED;
  }
}

// As it is shown if its job has expired, or is outside the caller's scope.
v1::TreeNode ChildOf(const v1::TreeNode& parent, const v1::Entry& entry) {
  v1::TreeNode node;
  node.set_depth(parent.depth() + 1);
  node.set_name(entry.name());
  node.set_detached(entry.detached() || entry.type() == v1::ENTRY_TYPE_CALL);
  v1::Job& job = *node.mutable_job();
  job.set_id(entry.job());
  job.set_kind(entry.kind());
  job.set_key(entry.key());
  job.set_parent(parent.job().id());
  job.set_status(JobStatusFor(entry.status()));
  job.set_error(entry.error());
  *job.mutable_created() = entry.started();
  if (entry.has_finished()) *job.mutable_finished() = entry.finished();
  return node;
}

// Goes breadth first, so a tree that is too large loses its deepest jobs. A job that is open has
// one request in progress: for the job, and then for each page of its history.
class Walk {
 public:
  Walk(Context& context, const std::string& root, SharedCaller caller, Resolver<absl::Status> done)
      : done_(std::move(done)),
        requester_(context.engine, context.router, [this](Answer& answer) { OnAnswer(answer); }) {
    requester_.ActFor(std::move(caller));
    nodes_.emplace_back().shown.mutable_job()->set_id(root);
    AskMore();
  }

  void MoveTo(v1::TreeResponse& tree) {
    // A job is found after its parent, so the first few are a tree too.
    size_t kept = 0;
    for (size_t bytes = 0; kept < opened_; ++kept) {
      bytes += BytesOf(nodes_[kept].shown);
      if (bytes > kMaxTreeBytes) break;
    }
    tree.set_truncated(full_ || kept < nodes_.size());
    for (std::vector<size_t> stack = {0}; !stack.empty();) {
      const size_t index = stack.back();
      stack.pop_back();
      if (index >= kept) continue;
      Node& node = nodes_[index];
      *tree.add_nodes() = std::move(node.shown);
      stack.insert(stack.end(), node.children.rbegin(), node.children.rend());
    }
  }

 private:
  struct Node {
    v1::TreeNode shown;
    std::vector<size_t> children;
    bool reading_history = false;
    bool fetching_large = false;
  };

  void AskMore() {
    for (; large_ < kMaxLarge && !deferred_.empty(); ++large_, deferred_.pop_front()) {
      auto& [index, request] = deferred_.front();
      nodes_[index].fetching_large = true;
      requester_.Send(index, std::move(request));
    }
    for (; open_ < kMaxOpen && opened_ < nodes_.size() && shown_bytes_ < kMaxTreeBytes; ++open_) {
      internal::Request request;
      request.set_get(ParseJobId(nodes_[opened_].shown.job().id()).value_or(0));
      Ask(opened_++, std::move(request));
    }
    if (open_ == 0) done_(absl::OkStatus());
  }

  void Ask(size_t index, internal::Request request) {
    request.set_defer_large(true);
    requester_.Send(index, std::move(request));
  }

  void AskForHistory(size_t index, uint32_t position) {
    nodes_[index].reading_history = true;
    internal::Request request;
    request.mutable_history()->set_id(nodes_[index].shown.job().id());
    request.mutable_history()->set_position(position);
    Ask(index, std::move(request));
  }

  void OnAnswer(Answer& answer) {
    if (!answer.last) return;
    const size_t index = answer.tag;
    const absl::Status status = StatusOf(answer.head().report());
    const bool expired = absl::IsNotFound(status) && index > 0;
    if (!status.ok() && !expired) {
      requester_.Close();
      return done_(status);
    }
    Node& node = nodes_[index];
    if (std::exchange(node.fetching_large, false)) --large_;
    if (answer.head().has_deferred()) {
      deferred_.emplace_back(index, answer.head().deferred().request());
    } else if (expired) {
      --open_;
    } else if (node.reading_history) {
      OnPage(index, answer.head().history());
    } else {
      OnJob(index, answer.head().report().job());
    }
    AskMore();
  }

  void OnJob(size_t index, v1::Job job) {
    job.clear_payload();
    job.clear_result();
    job.clear_metadata();
    job.clear_errors();
    // A copy, since a field that was cleared keeps its memory.
    *nodes_[index].shown.mutable_job() = job;
    shown_bytes_ += BytesOf(nodes_[index].shown);
    AskForHistory(index, 0);
  }

  void OnPage(size_t index, const v1::HistoryResponse& page) {
    uint32_t next = page.state().entries();
    for (const v1::Entry& entry : page.entries()) {
      next = entry.position() + 1;
      if (entry.type() != v1::ENTRY_TYPE_CHILD && entry.type() != v1::ENTRY_TYPE_CALL) continue;
      if (entry.job().empty()) continue;
      full_ = full_ || nodes_.size() == kMaxNodes || found_bytes_ > kMaxTreeBytes;
      if (full_) break;
      nodes_[index].children.push_back(nodes_.size());
      nodes_.push_back({.shown = ChildOf(nodes_[index].shown, entry)});
      found_bytes_ += BytesOf(nodes_.back().shown);
    }
    if (!full_ && next < page.state().entries()) return AskForHistory(index, next);
    --open_;
  }

  Resolver<absl::Status> done_;
  // In the order found. An index is the tag of its job's requests.
  std::deque<Node> nodes_;
  bool full_ = false;
  size_t found_bytes_ = 0;  // As their parents' histories have them.
  size_t shown_bytes_ = 0;  // As their owners have them.
  size_t opened_ = 0;
  size_t open_ = 0;
  std::deque<std::pair<size_t, internal::Request>> deferred_;
  size_t large_ = 0;
  Requester requester_;
};

}  // namespace

Searching WalkTree(Context& context, const v1::TreeRequest& request, SharedCaller caller) {
  Future<absl::Status> done;
  Walk walk(context, request.id(), std::move(caller), done.resolver());
  const absl::Status status = co_await done;
  if (!status.ok()) co_return status;
  internal::Reply reply;
  walk.MoveTo(*reply.mutable_tree());
  co_return reply;
}

}  // namespace gyre
