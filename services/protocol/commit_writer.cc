#include "services/protocol/commit_writer.h"

#include <utility>

#include "services/protocol/wire.h"

namespace gyre {

using internal::Commit;
using internal::Progress;

void CommitWriter::Append(int field, std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  encoded_.append(ShortMessage().Length(field, size).encoded());
  for (const std::string_view part : parts) encoded_.append(part);
}

void CommitWriter::Accept(JobId id, int64_t created_us, const SpecView& spec,
                          std::span<const std::string> callers, v1::JobStatus status,
                          uint64_t rank) {
  using Record = internal::JobRecord;
  ShortMessage head, progress, tail;
  head.Fixed64(Record::kIdFieldNumber, id)
      .Varint(Record::kCreatedUsFieldNumber, created_us)
      .Length(Record::kSpecFieldNumber, spec.encoded().size());
  std::string chain;
  for (const std::string& caller : callers) AppendField(chain, Record::kCallersFieldNumber, caller);
  progress.Varint(Progress::kStatusFieldNumber, status).Varint(Progress::kRankFieldNumber, rank);
  tail.Message(Record::kProgressFieldNumber, progress);
  Append(Commit::kAcceptedFieldNumber, {head.encoded(), spec.encoded(), chain, tail.encoded()});
}

void CommitWriter::Change(JobId id, const Progress& progress) {
  ShortMessage job;
  job.Fixed64(Progress::kJobFieldNumber, id);
  const size_t size = job.encoded().size() + progress.ByteSizeLong();
  encoded_.append(ShortMessage().Length(Commit::kProgressFieldNumber, size).encoded());
  AppendSized(encoded_.append(job.encoded()), progress);
}

void CommitWriter::KeepReceipt(const Token& token, JobId job) {
  ShortMessage receipt;
  receipt.Message(internal::TokenReceipt::kTokenFieldNumber, token.Encode())
      .Fixed64(internal::TokenReceipt::kJobFieldNumber, job);
  Append(Commit::kReceiptsFieldNumber, {receipt.encoded()});
}

void CommitWriter::SetState(std::string_view kind, std::string_view key, uint64_t version,
                            std::string_view state) {
  using Record = internal::ActorRecord;
  Append(Commit::kStatesFieldNumber,
         {ShortMessage().Length(Record::kKindFieldNumber, kind.size()).encoded(), kind,
          ShortMessage().Length(Record::kKeyFieldNumber, key.size()).encoded(), key,
          ShortMessage()
              .Varint(Record::kVersionFieldNumber, version)
              .Length(Record::kStateFieldNumber, state.size())
              .encoded(),
          state});
}

void CommitWriter::AddLetter(std::string_view letter) {
  Append(Commit::kLettersFieldNumber, {letter});
}

void CommitWriter::SetSchedule(const v1::Schedule& schedule) {
  AppendField(encoded_, Commit::kSchedulesFieldNumber, schedule);
}

std::string CommitWriter::Finish(uint64_t last_tick) {
  AppendVarint(encoded_, Commit::kLastTickFieldNumber, last_tick);
  return std::exchange(encoded_, {});
}

}  // namespace gyre
