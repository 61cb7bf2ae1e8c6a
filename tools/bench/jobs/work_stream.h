// The Work stream of a worker that runs workflows. All that it is given between two reads goes out
// as one batch.
#pragma once

#include <grpcpp/grpcpp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gyre/v1/workers.grpc.pb.h"

namespace gyre::bench {

// The signal that a parked workflow waits for.
inline constexpr char kSignalName[] = "go";

// Used by one thread. A refusal or a revocation ends the program.
class WorkStream {
 public:
  enum class Form { kPlain, kCompact };

  // Returns once the server has welcomed it.
  WorkStream(const std::string& address, const std::string& kind, uint32_t slots, Form form);

  // The next batch to send.
  v1::WorkRequest& request() { return *request_; }
  // Sends that batch, and waits for one from the server. It ends the life of both earlier ones.
  v1::WorkResponse& Exchange();

 private:
  void Read();

  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WorkRequest, v1::WorkResponse>> stream_;
  std::vector<char> block_ = std::vector<char>(size_t{2} << 20);
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  v1::WorkRequest* request_ = nullptr;
  v1::WorkResponse* response_ = nullptr;
  // The welcome's batch has not been returned yet.
  bool unread_ = true;
};

// A step that has done nothing, as the `position`th entry of its job.
void SetEmptyStep(v1::NewEntry& entry, uint32_t position);
// The one entry of a result, which must be at `position` and have `status`.
const v1::Entry& EntryOf(const v1::OperationResult& result, uint32_t position,
                         v1::EntryStatus status);

}  // namespace gyre::bench
