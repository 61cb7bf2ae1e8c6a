// The messages of SubmitStream, in both of their forms. Any thread may use these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "gyre/v1/jobs.pb.h"
#include "services/protocol/limits.h"
#include "services/protocol/messages.h"

namespace gyre {

inline constexpr size_t kMaxJobsPerBatch = 10'000;

absl::Status MalformedBatch();

struct SubmitBatch {
  size_t size() const { return jobs.size() + refusals.size(); }

  // All of the request but its jobs and tables.
  v1::SubmitStreamRequest rest;
  // Only their specs and sequences are set. Sequences count from 0, over both of these.
  std::vector<SubmittedJob> jobs;
  std::vector<std::pair<uint64_t, absl::Status>> refusals;
};

// Reads an encoded SubmitStreamRequest, and puts each of its jobs through CheckJob.
absl::StatusOr<SubmitBatch> ReadSubmitBatch(std::string_view encoded, const Limits& limits);

// Gathers reports into an encoded SubmitStreamResponse.
class ReportWriter {
 public:
  // Tells the client so, too.
  void UseCompactForm();
  bool compact() const { return compact_; }

  void Add(uint64_t sequence, v1::Report& report);
  // Its tag is its sequence. Outside the compact form, it must have its spec.
  void Add(JobNews& news);

  // Roughly.
  size_t bytes() const { return encoded_.size() + table_bytes_; }
  std::string Take();

  // What makes a whole response of an encoded report, without a sequence, that follows it.
  static std::string HeadOf(uint64_t sequence, size_t report_bytes);

 private:
  void AddToTable(JobNews& news);

  bool compact_ = false;
  std::string encoded_;
  v1::SubmitStreamResponse tables_;
  size_t table_bytes_ = 0;
};

}  // namespace gyre
