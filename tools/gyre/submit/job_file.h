// A job file that has been read and checked whole. It belongs to one thread.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

class JobFile {
 public:
  // "-" is stdin. An error is INVALID_ARGUMENT, and names the first bad line.
  static absl::StatusOr<JobFile> Read(const std::string& path);

  size_t size() const { return entries_.size(); }
  void Get(size_t index, v1::JobSpec& job) const;

  // Such as "jobs.jsonl, line 7".
  std::string Where(size_t index) const { return WhereLine(line(index)); }
  size_t line(size_t index) const { return entries_[index].line; }

  // The size of the largest payload, and the first job that has one so large.
  size_t largest_payload() const { return largest_payload_; }
  size_t largest_index() const { return largest_index_; }

 private:
  struct Entry {
    // Where the job ends in `encoded_`.
    size_t end;
    size_t line;
  };

  explicit JobFile(std::string name) : name_(std::move(name)) {}

  absl::Status Add(std::string_view text, size_t line, v1::JobSpec& scratch);
  std::string WhereLine(size_t line) const;

  std::string name_;
  // The jobs end to end in Protobuf's encoding, which is smaller than their JSON.
  std::string encoded_;
  std::deque<Entry> entries_;
  size_t largest_payload_ = 0;
  size_t largest_index_ = 0;
};

}  // namespace gyre
