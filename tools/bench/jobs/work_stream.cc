#include "tools/bench/jobs/work_stream.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "tools/bench/jobs/gyre_queue.h"

namespace gyre::bench {

using google::protobuf::Arena;

WorkStream::WorkStream(const std::string& address, const std::string& kind, uint32_t slots,
                       Form form)
    : stream_(v1::Workers::Stub(NewChannel(address)).Work(&context_)) {
  v1::WorkRequest hello;
  hello.mutable_hello()->add_kinds(kind);
  hello.mutable_hello()->set_compact(form == Form::kCompact);
  hello.mutable_hello()->set_workflows(true);
  hello.set_slots(slots);
  stream_->Write(hello);
  Read();
  if (!response_->welcome().workflows()) Die("the server keeps no histories");
}

v1::WorkResponse& WorkStream::Exchange() {
  if (std::exchange(unread_, false)) return *response_;
  if (request_->operations_size() + request_->outcomes_size() + request_->successes_size() > 0) {
    stream_->Write(*request_);
  }
  Read();
  return *response_;
}

void WorkStream::Read() {
  arena_.Reset();
  request_ = Arena::CreateMessage<v1::WorkRequest>(&arena_);
  response_ = Arena::CreateMessage<v1::WorkResponse>(&arena_);
  if (!stream_->Read(response_)) Die(stream_->Finish().error_message());
  for (const v1::Revocation& revocation : response_->revocations()) {
    Die(revocation.lease().job() + " was taken back: " + revocation.reason());
  }
  for (const v1::Receipt& receipt : response_->receipts()) {
    if (!receipt.refusal().empty()) Die(receipt.lease().job() + ": " + receipt.refusal());
  }
  for (const v1::OperationResult& result : response_->results()) {
    if (result.code() != 0) Die(result.lease().job() + ": " + result.message());
  }
}

void SetEmptyStep(v1::NewEntry& entry, uint32_t position) {
  entry.set_type(v1::ENTRY_TYPE_STEP);
  entry.set_name("step");
  entry.set_occurrence(position);
  entry.mutable_step()->set_status(v1::ENTRY_STATUS_SUCCEEDED);
}

const v1::Entry& EntryOf(const v1::OperationResult& result, uint32_t position,
                         v1::EntryStatus status) {
  if (result.entries_size() != 1 || result.entries(0).position() != position ||
      result.entries(0).status() != status) {
    Die(absl::StrCat("entry ", position, " is wrong: ", result.ShortDebugString()));
  }
  return result.entries(0);
}

}  // namespace gyre::bench
