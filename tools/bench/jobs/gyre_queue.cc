#include "tools/bench/jobs/gyre_queue.h"

#include <grpcpp/grpcpp.h>

#include <random>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "gyre/v1/jobs.grpc.pb.h"
#include "gyre/v1/workers.grpc.pb.h"
#include "services/common/job_id.h"

namespace gyre::bench {
namespace {

using google::protobuf::Arena;

// One connection's share of the plugin's actors. Each counts its jobs, and since no other
// connection sends it any, a job's result follows from its place among them.
class Tallies {
 public:
  struct Place {
    size_t actor;
    uint64_t ordinal;
  };

  explicit Tallies(uint64_t keys) : actors_(keys / kConnections) {
    static std::atomic<size_t> connections = 0;
    first_ = connections++ % kConnections * actors_.size();
  }

  Place Next(uint64_t random) {
    const size_t actor = random % actors_.size();
    return {actor, ++actors_[actor].sent};
  }
  std::string KeyOf(Place place) const { return absl::StrCat("key", first_ + place.actor); }

  void Check(Place place, const std::string& result) {
    const uint64_t earlier = std::stoull(result) - place.ordinal;
    if (std::exchange(actors_[place.actor].earlier, earlier).value_or(earlier) != earlier) {
      Die(KeyOf(place) + " has miscounted its jobs");
    }
  }

 private:
  struct Actor {
    uint64_t sent = 0;
    // Its count from earlier samples, which its first result reveals.
    std::optional<uint64_t> earlier;
  };

  std::vector<Actor> actors_;
  size_t first_ = 0;
};

class GyreQueue final : public Queue {
 public:
  explicit GyreQueue(const Options& options)
      : options_(options), channel_(NewChannel(options.address)), tallies_(options.keys) {}

  void Submit(const std::vector<std::string>& payloads, Ledger& ledger) override {
    if (stream_ == nullptr) stream_ = v1::Jobs::Stub(channel_).SubmitStream(&context_);
    WriteBatch(payloads);
    std::vector<bool> accepted(payloads.size());
    size_t answered = 0;
    // `result` is null until the job has succeeded.
    const auto take = [&](uint64_t sequence, std::string_view id, const std::string* result) {
      const size_t index = sequence - sent_;
      if (!accepted.at(index)) ledger.Accepted(id, payloads[index]);
      accepted[index] = true;
      if (waits() && result == nullptr) return;
      ++answered;
      if (options_.keys > 0) tallies_.Check(places_[index], *result);
      if (waits()) ledger.Finished(id, options_.keys > 0 ? payloads[index] : *result);
    };
    while (answered < payloads.size()) {
      auto& response = New<v1::SubmitStreamResponse>();
      if (!stream_->Read(&response)) Die(stream_->Finish().error_message());
      compact_ |= response.compact();
      const v1::AcceptedTable& news = response.accepted();
      for (int i = 0; i < news.ids_size(); ++i) {
        take(news.sequences(i), JobIdText(news.ids(i)).view(), nullptr);
      }
      for (const v1::Report& report : response.reports()) {
        const v1::Job& job = report.job();
        if (report.code() != 0 || !job.error().empty()) Die(report.message() + job.error());
        const bool succeeded = job.status() == v1::JOB_STATUS_SUCCEEDED;
        take(report.sequence(), job.id(), succeeded ? &job.result() : nullptr);
      }
      const v1::SucceededTable& done = response.succeeded();
      for (int i = 0; i < done.ids_size(); ++i) {
        take(done.sequences(i), JobIdText(done.ids(i)).view(), &done.results(i));
      }
    }
    sent_ += payloads.size();
  }

  void Work(size_t batch, Ledger& ledger) override {
    if (waits()) return;
    const auto stream = v1::Workers::Stub(channel_).Work(&context_);
    v1::WorkRequest hello;
    hello.mutable_hello()->add_kinds(kind_);
    hello.mutable_hello()->set_compact(true);
    hello.set_slots(batch);
    stream->Write(hello);
    absl::flat_hash_map<JobId, std::string> payloads;
    const auto finish = [&](JobId id) {
      const auto held = payloads.find(id);
      if (held == payloads.end()) Die(FormatJobId(id) + " has a receipt, but was not assigned");
      ledger.Finished(JobIdText(id).view(), held->second);
      payloads.erase(held);
    };
    while (true) {
      auto& response = New<v1::WorkResponse>();
      if (!stream->Read(&response)) break;
      auto& request = *Arena::CreateMessage<v1::WorkRequest>(&arena_);
      for (v1::Assignment& job : *response.mutable_assignments()) {
        payloads[ParseJobId(job.lease().job()).value()] = std::move(*job.mutable_payload());
        v1::Outcome& outcome = *request.add_outcomes();
        outcome.unsafe_arena_set_allocated_lease(job.unsafe_arena_release_lease());
        outcome.mutable_success();
      }
      for (v1::AssignmentTable& table : *response.mutable_tables()) {
        for (int i = 0; i < table.payloads_size(); ++i) {
          payloads[table.leases().jobs(i)] = std::move(*table.mutable_payloads(i));
        }
        request.add_successes()->unsafe_arena_set_allocated_leases(
            table.unsafe_arena_release_leases());
      }
      if (request.outcomes_size() + request.successes_size() > 0) stream->Write(request);
      for (const JobId id : response.recorded().jobs()) finish(id);
      for (const v1::Receipt& receipt : response.receipts()) {
        if (!receipt.refusal().empty()) Die(receipt.refusal());
        finish(ParseJobId(receipt.lease().job()).value());
      }
    }
    Die(stream->Finish().error_message());
  }

 private:
  // Whether outcomes come to the submitter, for want of a worker in this program.
  bool waits() const { return options_.keys > 0 || !options_.kind.empty(); }

  void WriteBatch(const std::vector<std::string>& payloads) {
    request_.Clear();
    request_.set_wait(waits());
    request_.set_compact(true);
    v1::Sender& sender = *request_.mutable_sender();
    sender.set_id(sender_);
    sender.set_stream(1);
    sender.set_first_sequence(sent_);
    sender.set_answered_below(sent_);
    v1::JobTable* table = compact_ ? request_.add_tables() : nullptr;
    if (compact_) table->mutable_shared()->set_kind(kind_);
    places_.clear();
    for (const std::string& payload : payloads) {
      v1::JobSpec* job = compact_ ? nullptr : request_.add_jobs();
      if (!compact_) job->set_kind(kind_);
      *(compact_ ? table->add_payloads() : job->mutable_payload()) = payload;
      if (options_.keys > 0) {
        *(compact_ ? table->add_keys() : job->mutable_key()) =
            tallies_.KeyOf(places_.emplace_back(tallies_.Next(random_())));
      } else if (options_.worker_keys > 0) {
        absl::StrAppend(compact_ ? table->add_keys() : job->mutable_key(), "key",
                        random_() % options_.worker_keys);
      }
      if (options_.idempotent) {
        absl::StrAppend(compact_ ? table->add_idempotency_keys() : job->mutable_idempotency_key(),
                        absl::Hex(random_()), absl::Hex(random_()));
      }
    }
    stream_->Write(request_);
  }

  // Ends the life of the one before.
  template <typename Message>
  Message& New() {
    arena_.Reset();
    return *Arena::CreateMessage<Message>(&arena_);
  }

  const Options& options_;
  const std::string kind_ = options_.keys > 0 ? "tally" : waits() ? options_.kind : kWorkKind;
  const std::shared_ptr<grpc::Channel> channel_;
  Tallies tallies_;
  // Of the jobs of the batch in hand.
  std::vector<Tallies::Place> places_;
  std::mt19937_64 random_{std::random_device()()};
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::SubmitStreamRequest, v1::SubmitStreamResponse>>
      stream_;
  v1::SubmitStreamRequest request_;
  std::vector<char> block_ = std::vector<char>(size_t{1} << 20);
  Arena arena_{block_.data(), block_.size()};
  const uint64_t sender_ = random_() | 1;
  uint64_t sent_ = 0;
  bool compact_ = false;
};

}  // namespace

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(10));
  return channel;
}

std::unique_ptr<Queue> ConnectToGyre(const Options& options) {
  return std::make_unique<GyreQueue>(options);
}

}  // namespace gyre::bench
