// Jobs as the commands print them. Call from the thread that owns the console.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "gyre/v1/jobs.pb.h"
#include "services/json/job_json.h"

namespace gyre {

// The fields, made Printable, with tabs between.
std::string TabbedLine(std::initializer_list<std::string_view> fields);

// A finished job on one line: its id, its status and its result or error, with tabs between.
std::string OutcomeLine(const v1::Job& job);

// What a waiting job waits for, or any other job's error.
std::string RemarkOn(const v1::Job& job);

// Any job on one line: its id, status, attempt, time of acceptance, kind, key and remark.
std::string SummaryLine(const v1::Job& job);
inline std::string SummaryLine(const v1::Job& job, bool json) {
  return json ? JobAsJson(job).Line() : SummaryLine(job);
}

// Such as `3 of 10: resizing`.
std::string DescribeProgress(const v1::JobProgress& progress);

// One line, made Printable but for its tabs.
std::string PrintableWithTabs(std::string_view line);

// A line for each field, the payload included, and then the last traceback.
std::string DescribeJob(const v1::Job& job);

// Those of a server's answer, to stderr.
void PrintWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings);

// Tells the user, once for each kind, that they are waiting for a job which nothing will run.
class UnservedNotice {
 public:
  void Consider(const v1::Job& job);

 private:
  absl::flat_hash_set<std::string> told_;
};

}  // namespace gyre
