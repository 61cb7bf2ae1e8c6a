// What waits to be written to one worker, gathered into responses of a size that any client takes.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gyre/v1/workers.pb.h"
#include "services/protocol/wire.h"

namespace gyre {

// Its owner bounds it. Not thread-safe.
class ResponseQueue {
 public:
  size_t bytes() const { return bytes_; }

  // `field` is one of WorkResponse's. The item is a message, or an encoded one.
  template <typename Item>
  void Add(int field, const Item& item) {
    if (responses_.empty() || responses_.back().size() >= kResponseBytes) responses_.emplace_back();
    const size_t before = responses_.back().size();
    AppendField(responses_.back(), field, item);
    bytes_ += responses_.back().size() - before;
  }

  // An encoded WorkResponse.
  std::optional<std::string> Pop() {
    if (responses_.empty()) return {};
    std::string first = std::move(responses_.front());
    responses_.pop_front();
    bytes_ -= first.size();
    return first;
  }

  // Drops the assignments and the answers, which are the bulk of it, and returns the assignments'
  // leases.
  std::vector<v1::Lease> Shed() {
    std::vector<v1::Lease> leases;
    bytes_ = 0;
    for (const std::string& response : std::exchange(responses_, {})) {
      for (Fields items(response); items.Next();) {
        if (items.field() == v1::WorkResponse::kAssignmentsFieldNumber) {
          v1::Assignment assignment;
          if (Decode(items.bytes(), assignment)) leases.push_back(assignment.lease());
        } else if (items.field() != v1::WorkResponse::kAnswersFieldNumber) {
          Add(items.field(), items.bytes());
        }
      }
    }
    return leases;
  }

 private:
  // With one more payload and state of the default limit, a response stays under a client's default
  // of 4 MiB.
  static constexpr size_t kResponseBytes = size_t{512} << 10;

  std::deque<std::string> responses_;
  size_t bytes_ = 0;
};

}  // namespace gyre
