// A worker's side of the Work stream. It outlasts any one stream: it reconnects, names the leases
// that it holds, sends heartbeats, and keeps each outcome and operation until it has been answered.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gyre/v1/workers.pb.h"
#include "kernel/inbox.h"
#include "tools/gyre/client/connection.h"

namespace gyre {

using LeaseId = std::pair<std::string, uint64_t>;

inline LeaseId IdOf(const v1::Lease& lease) { return {lease.job(), lease.number()}; }

// Without its lease.
inline v1::Outcome HandBackOutcome() {
  v1::Outcome outcome;
  outcome.mutable_hand_back();
  return outcome;
}

inline constexpr char kServerKeepsNoHistories[] = "the server is too old for workflows; upgrade it";

// Its methods are called, and its callbacks run, on one loop; threads of its own do the waiting.
// The loop must not run again once the link has been destroyed.
class Link {
 public:
  struct Callbacks {
    // Each assignment needs one Report, revoked or not.
    std::function<void(v1::Assignment, size_t max_bytes)> on_assignment;
    std::function<void(const v1::Revocation&)> on_revocation;
    std::function<void(v1::OperationResult)> on_result;
    // The last. It is OK after Close; otherwise the server refused the worker, broke the protocol
    // or never was there.
    std::function<void(absl::Status)> on_end;
  };

  Link(std::shared_ptr<Inbox> inbox, const std::string& server, v1::Hello hello, uint32_t slots,
       Callbacks callbacks);
  // Drops the stream, and whatever has no receipt yet.
  ~Link();

  // The operation gets one result, unless its lease ends or its attempt's outcome is reported
  // first.
  void Operate(v1::Operation operation);
  void Report(v1::Outcome outcome);
  // They are dropped if there is no stream, or that has fallen behind.
  void Note(v1::Notes notes);
  // Asks for no more jobs, and ends the stream once every assignment has had its receipt.
  void Close();

  // How many assignments have no receipt.
  size_t held() const;
  // As of the latest welcome.
  bool server_keeps_histories() const;

 private:
  struct Stream;

  struct Held {
    std::optional<v1::Outcome> outcome;
    std::map<uint32_t, v1::Operation> unanswered;  // By number.
  };

  void KeepConnected();
  absl::Status RunStream(const std::shared_ptr<grpc::Channel>& channel);
  void Take(v1::WorkResponse& response, Stream& stream);
  void WriteUntilEnded(Stream& stream);
  // These need the mutex.
  v1::WorkRequest Greeting(Stream& stream) const;
  v1::WorkRequest NextBatch(Stream& stream);
  void AddOperations(Stream& stream, v1::WorkRequest& request);
  void Deliver(v1::OperationResult result);
  bool finished() const { return slots_ == 0 && held_.empty(); }

  const std::shared_ptr<Inbox> inbox_;
  const v1::Hello hello_;
  const Callbacks callbacks_;

  // The reading thread's.
  Connection connection_;
  bool ever_welcomed_ = false;
  bool said_lost_ = false;
  size_t max_bytes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint32_t slots_;
  std::map<LeaseId, Held> held_;
  bool server_keeps_histories_ = false;
  Stream* stream_ = nullptr;
  bool dropped_ = false;

  std::thread reader_;
};

}  // namespace gyre
