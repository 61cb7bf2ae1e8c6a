#include "tools/bench/flow/feed.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "gyre/v1/jobs.grpc.pb.h"
#include "services/common/job_id.h"
#include "tools/bench/jobs/gyre_queue.h"

namespace gyre::bench {
namespace {

constexpr int64_t kBatch = 1000;

// Returns the job's payload.
const std::string& AddJob(FedJob job, v1::SubmitStreamRequest& request) {
  auto& tables = *request.mutable_tables();
  if (tables.empty() || tables.rbegin()->shared().group() != job.group) {
    v1::JobSpec& shared = *tables.Add()->mutable_shared();
    shared.set_kind(kWorkKind);
    shared.set_group(std::move(job.group));
  }
  v1::JobTable& table = *tables.rbegin();
  if (!job.idempotency_key.empty()) table.add_idempotency_keys(std::move(job.idempotency_key));
  std::string& payload = *table.add_payloads();
  Ledger::WritePayload(job.number, Clock::now(), payload);
  return payload;
}

}  // namespace

void Feed(const std::string& address, int64_t jobs, const std::function<FedJob(int64_t)>& describe,
          Ledger& ledger) {
  grpc::ClientContext context;
  const auto stream = v1::Jobs::Stub(NewChannel(address)).SubmitStream(&context);
  v1::SubmitStreamRequest request;
  v1::SubmitStreamResponse response;
  for (int64_t first = 0; first < jobs; first += kBatch) {
    request.Clear();
    request.set_compact(true);
    std::vector<std::string_view> payloads;
    for (int64_t place = first; place < std::min(first + kBatch, jobs); ++place) {
      payloads.emplace_back(AddJob(describe(place), request));
    }
    stream->Write(request);
    for (size_t answered = 0; answered < payloads.size();) {
      if (!stream->Read(&response)) Die(stream->Finish().error_message());
      const v1::AcceptedTable& accepted = response.accepted();
      for (int i = 0; i < accepted.ids_size(); ++i) {
        ledger.Accepted(JobIdText(accepted.ids(i)).view(),
                        payloads.at(accepted.sequences(i) - first));
      }
      for (const v1::Report& report : response.reports()) {
        if (report.code() != 0) Die(report.message());
        ledger.Accepted(report.job().id(), payloads.at(report.sequence() - first));
      }
      answered += accepted.ids_size() + response.reports_size();
    }
  }
  stream->WritesDone();
  if (const grpc::Status status = stream->Finish(); !status.ok()) Die(status.error_message());
}

}  // namespace gyre::bench
