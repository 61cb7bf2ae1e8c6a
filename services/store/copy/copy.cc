#include "services/store/copy/copy.h"

#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "services/protocol/job_run.h"
#include "services/store/format.h"

namespace gyre::copy {
namespace {

// Of a table's rows, in whatever order.
struct Digest {
  bool operator==(const Digest&) const = default;

  void Add(Row row) {
    uint64_t hash = 0;
    for (const Value& value : row) {
      std::string_view bytes;
      if (const auto* integer = std::get_if<uint64_t>(&value)) {
        bytes = {reinterpret_cast<const char*>(integer), sizeof(*integer)};
      } else if (const auto* own = std::get_if<std::string_view>(&value)) {
        bytes = *own;
      }
      hash = Checksum(bytes, hash);
    }
    ++rows;
    sum += hash;
  }

  uint64_t rows = 0;
  uint64_t sum = 0;
};

using Digests = std::map<Table, Digest>;

uint64_t JobsIn(Table table, Row row) {
  if (table == Table::kBlocks) return std::get<uint64_t>(row[kJobsOfBlock]);
  if (table != Table::kJobs) return 0;
  JobRun run;
  if (!run.Read(std::get<std::string_view>(row.back())))
    ThrowStoreDamaged("a job cannot be decoded");
  return run.count();
}

Digests ReadAll(Source& store, Progress progress, absl::FunctionRef<void(const Progress&)> report,
                absl::FunctionRef<void(const Shape&, Row)> visit) {
  Digests digests;
  for (const Shape& shape : kShapes) {
    Digest& digest = digests[shape.table];
    progress.table = shape.name;
    store.Scan(shape, [&](Row row) {
      digest.Add(row);
      progress.jobs_done += JobsIn(shape.table, row);
      visit(shape, row);
      report(progress);
    });
  }
  if (const uint64_t counted = store.CountJobs(); progress.jobs_done != counted) {
    ThrowStoreDamaged(
        absl::StrCat("it has ", progress.jobs_done, " jobs, and has counted ", counted));
  }
  return digests;
}

}  // namespace

Summary Copy(Source& source, Target& target, absl::FunctionRef<void(const Progress&)> report) {
  const uint64_t jobs = source.CountJobs();
  const Digests read = ReadAll(source, {.stage = Progress::Stage::kCopying, .jobs = jobs}, report,
                               [&](const Shape& shape, Row row) { target.Add(shape, row); });
  const Digests written =
      ReadAll(target.ReadBack(), {.stage = Progress::Stage::kComparing, .jobs = jobs}, report,
              [](const Shape&, Row) {});
  for (const Shape& shape : kShapes) {
    if (read.at(shape.table) == written.at(shape.table)) continue;
    throw StoreError(absl::StrCat("the copy's ", shape.name, " differ from the source's"),
                     absl::StatusCode::kDataLoss);
  }
  source.RequireNothingLeft();
  target.Finish();
  return {jobs, read.at(Table::kActors).rows, read.at(Table::kSchedules).rows};
}

}  // namespace gyre::copy
