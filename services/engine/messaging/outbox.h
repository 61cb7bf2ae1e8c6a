// Delivers follow-ups, children, calls and the jobs of schedules, each exactly once and in order,
// and notices at least once.
//
// A message commits to its partition's outbox together with what caused it, and is sent once that
// is durable. Its target commits the message's sequence together with the job, and ignores any
// message from that partition which is not beyond it. So messages can simply be sent until they are
// answered.
//
// A target in this kernel need not wait for the cause to be durable, since its own commit is the
// same or a later one. That saves a lone follow-up, child or answer a flush.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "services/engine/commit/context.h"

namespace gyre {

class Outbox {
 public:
  // Hands a request to this engine and returns true, if that owns its partition.
  using HandleHere = absl::AnyInvocable<bool(const Request&, const Asker&)>;

  Outbox(Context& context, HandleHere handle_here);
  ~Outbox();

  // `job` has passed CheckJob, and `from` is owned. With a `failure`, it arrives as a job that has
  // failed for that reason.
  void Post(Partition from, v1::JobSpec job, std::string failure = {});
  // The same, with a parent or callers. It gives the message its id.
  void Post(Partition from, internal::OutboxMessage message);
  void Post(Partition from, internal::Notice notice);
  void Post(Partition from, const internal::EntryAddress& to, internal::Notice::News news);

  // Of the messages that have not been delivered, roughly.
  Backpressure& undelivered() { return undelivered_; }
  // Whether all that the partition posted before `tick` has been.
  bool HasDelivered(Partition from, uint64_t tick) const;

  void Adopt(Partition partition, std::vector<internal::OutboxMessage> outbox_messages);
  void Drop(Partition partition);

 private:
  class Box;

  Box& BoxOf(Partition partition);

  Context& context_;
  HandleHere handle_here_;
  Backpressure undelivered_{context_.engine};
  std::array<std::unique_ptr<Box>, kPartitionCount> boxes_;
};

}  // namespace gyre
