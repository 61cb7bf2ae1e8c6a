#include "services/protocol/placement.h"

#include <xxhash.h>

#include "services/protocol/records.h"

namespace gyre {
namespace {

uint64_t HashToken(uint64_t sender, uint64_t sequence) {
  const uint64_t little_endian = htole64(sequence);
  return XXH3_64bits_withSeed(&little_endian, sizeof(little_endian), sender);
}

uint64_t Hash(const internal::Submission& submission, uint64_t random) {
  const v1::JobSpec& job = submission.job();
  if (!job.key().empty()) return HashActor(job.kind(), job.key());
  if (!job.idempotency_key().empty()) return Fingerprint(job.kind(), "", job.idempotency_key());
  if (!submission.has_token()) return HashToken(0, random);
  return HashToken(submission.token().sender(), submission.token().sequence());
}

// One that is malformed names no job, which any owner can say.
JobId JobOf(const v1::Lease& lease) { return ParseJobId(lease.job()).value_or(0); }

uint64_t Hash(const internal::Request& request, uint64_t random) {
  switch (request.ask_case()) {
    case internal::Request::kSubmit:
      return Hash(request.submit(), random);
    case internal::Request::kGet:
      return request.get();
    case internal::Request::kWait:
      return request.wait();
    case internal::Request::kCancel:
      return request.cancel();
    case internal::Request::kRetry:
      return request.retry();
    case internal::Request::kState:
      return HashActor(request.state().kind(), request.state().key());
    case internal::Request::kWatch:
      return HashActor(request.watch().kind(), request.watch().key());
    case internal::Request::kHold:
      return JobOf(request.hold());
    case internal::Request::kLoss:
      return JobOf(request.loss().lease());
    case internal::Request::kComplete:
      return JobOf(request.complete().lease());
    case internal::Request::kCall:
      return JobOf(request.call().lease());
    case internal::Request::kPutSchedule:
      return PartitionOfSchedule(request.put_schedule().name());
    case internal::Request::kDeleteSchedule:
      return PartitionOfSchedule(request.delete_schedule());
    default:
      return request.sync();
  }
}

}  // namespace

Partition PartitionFor(const internal::Request& request, uint64_t random) {
  return Hash(request, random) % kPartitionCount;
}

}  // namespace gyre
