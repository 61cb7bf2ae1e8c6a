#include "services/gateway/workers/response_queue.h"

#include <utility>

namespace gyre {
namespace {

// With one more payload and state of the default limit, a response stays under a client's default
// of 4 MiB.
constexpr size_t kResponseBytes = size_t{512} << 10;
constexpr size_t kMaxIdBytes = 1024;

v1::Lease Echo(const v1::Lease& lease) {
  v1::Lease echo;
  if (lease.job().size() <= kMaxIdBytes) echo.set_job(lease.job());
  echo.set_number(lease.number());
  return echo;
}

}  // namespace

WorkNews& ResponseQueue::Open(size_t bytes) {
  if (responses_.empty() || responses_.back().bytes >= kResponseBytes) responses_.emplace_back();
  responses_.back().bytes += bytes;
  bytes_ += bytes;
  return responses_.back().news;
}

void ResponseQueue::Welcome(v1::Welcome welcome) {
  compact_ = welcome.compact();
  *Open(kItemBytes).rest.mutable_welcome() = std::move(welcome);
}

void ResponseQueue::Assign(Leased leased) {
  const size_t state = leased.state != nullptr ? leased.state->size() : 0;
  Open(kItemBytes + leased.spec.encoded().size() + state).assignments.push_back(std::move(leased));
}

void ResponseQueue::Refuse(const v1::Lease& lease, const std::string& refusal) {
  v1::Receipt receipt;
  *receipt.mutable_lease() = Echo(lease);
  receipt.set_refusal(refusal);
  v1::WorkResponse& response = Open(kItemBytes + receipt.ByteSizeLong()).rest;
  *response.add_receipts() = std::move(receipt);
}

void ResponseQueue::Revoke(const v1::Lease& lease, const std::string& reason) {
  v1::Revocation revocation;
  *revocation.mutable_lease() = Echo(lease);
  revocation.set_reason(reason);
  v1::WorkResponse& response = Open(kItemBytes + revocation.ByteSizeLong()).rest;
  *response.add_revocations() = std::move(revocation);
}

void ResponseQueue::Answer(const v1::Lease& lease, uint32_t number, v1::Report report) {
  v1::Answer answer;
  *answer.mutable_lease() = Echo(lease);
  answer.set_number(number);
  *answer.mutable_report() = std::move(report);
  v1::WorkResponse& response = Open(kItemBytes + answer.ByteSizeLong()).rest;
  *response.add_answers() = std::move(answer);
}

void ResponseQueue::Answer(const v1::Lease& lease, uint32_t number, v1::OperationResult result) {
  *result.mutable_lease() = Echo(lease);
  result.set_number(number);
  v1::WorkResponse& response = Open(kItemBytes + result.ByteSizeLong()).rest;
  *response.add_results() = std::move(result);
}

std::optional<std::string> ResponseQueue::Pop() {
  if (responses_.empty()) return {};
  std::string encoded = responses_.front().news.Encode(compact_);
  bytes_ -= responses_.front().bytes;
  responses_.pop_front();
  return encoded;
}

std::vector<LeaseKey> ResponseQueue::Shed() {
  std::vector<LeaseKey> leases;
  bytes_ = 0;
  for (auto& [news, bytes] : responses_) {
    for (const Leased& leased : std::exchange(news.assignments, {})) leases.push_back(leased.lease);
    // Unlike Clear, this gives the memory back.
    google::protobuf::RepeatedPtrField<v1::Answer>().Swap(news.rest.mutable_answers());
    google::protobuf::RepeatedPtrField<v1::OperationResult>().Swap(news.rest.mutable_results());
    news.steps = {};
    bytes = kItemBytes * news.recorded.size() + news.rest.ByteSizeLong();
    bytes_ += bytes;
  }
  std::erase_if(responses_, [](const Response& response) { return response.bytes == 0; });
  return leases;
}

}  // namespace gyre
