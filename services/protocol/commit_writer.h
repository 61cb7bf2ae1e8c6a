// Encodes the changes of one commit, as a Commit of store.proto.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "gyre/internal/store.pb.h"
#include "services/protocol/records.h"
#include "services/protocol/spec.h"

namespace gyre {

// It keeps nothing that it is given by reference. Not thread-safe.
class CommitWriter {
 public:
  // A new job, whose progress has only this status and rank. Ids must ascend.
  void Accept(JobId id, int64_t created_us, const SpecView& spec,
              std::span<const std::string> callers, v1::JobStatus status, uint64_t rank);
  void Change(JobId id, const internal::Progress& progress);
  // See Remember.
  void KeepReceipt(const Token& token, JobId job);
  void SetState(std::string_view kind, std::string_view key, uint64_t version,
                std::string_view state);
  // An encoded Letter.
  void AddLetter(std::string_view letter);
  void SetSchedule(const v1::Schedule& schedule);

  // Roughly the size of the commit so far.
  size_t bytes() const { return encoded_.size(); }
  // Gives the commit, and starts the next.
  std::string Finish(uint64_t last_tick);

 private:
  void Append(int field, std::initializer_list<std::string_view> parts);

  std::string encoded_;
};

}  // namespace gyre
