#include "services/protocol/audit.h"

#include <xxhash.h>

#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/time_util.h"
#include "services/common/job_id.h"
#include "services/protocol/access_requests.h"
#include "services/protocol/flow_keys.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/placement.h"
#include "services/protocol/search_requests.h"

namespace gyre {
namespace {

using google::protobuf::util::TimeUtil;
using internal::FlowChange;

// Gathers NAME=VALUE for each value that is given.
class Words {
 public:
  Words& Add(const std::string& name, const std::string& value) {
    return value.empty() ? *this : AddEvenEmpty(name, value);
  }
  Words& AddEvenEmpty(const std::string& name, const std::string& value) {
    const bool plain = !value.empty() && value.find_first_of(" \"\\") == std::string::npos;
    words_.push_back(absl::StrCat(name, "=", plain ? value : InQuotes(value)));
    return *this;
  }
  Words& AddTime(const char* name, bool given, const google::protobuf::Timestamp& time) {
    return given ? Add(name, TimeUtil::ToString(time)) : *this;
  }
  std::string Joined() const { return absl::StrJoin(words_, " "); }

 private:
  static std::string InQuotes(const std::string& value) {
    std::string quoted = "\"";
    for (const char byte : value) {
      if (byte == '"' || byte == '\\') quoted += '\\';
      quoted += byte;
    }
    return quoted + '"';
  }

  std::vector<std::string> words_;
};

std::string InOneLine(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintToString(message, &text);
  absl::StripTrailingAsciiWhitespace(&text);
  return text;
}

std::string WordsFor(const v1::JobFilter& filter) {
  Words words;
  words.Add("kind", filter.kind()).Add("key", filter.key());
  if (filter.has_group()) words.AddEvenEmpty("group", filter.group());
  words.Add("status", StatusNameIn(filter));
  words.Add("error", filter.error()).Add("cause", filter.cause());
  for (const auto& [name, value] :
       std::map<std::string, std::string>(filter.metadata().begin(), filter.metadata().end())) {
    words.Add("metadata", absl::StrCat(name, "=", value));
  }
  return words.AddTime("since", filter.has_since(), filter.since())
      .AddTime("until", filter.has_until(), filter.until())
      .AddTime("finished_since", filter.has_finished_since(), filter.finished_since())
      .Joined();
}

std::string WordsFor(const v1::Selection& selection) {
  Words words;
  words.Add("kind", selection.kind());
  if (selection.has_group()) words.AddEvenEmpty("group", selection.group());
  return words.Joined().empty() ? "all jobs" : words.Joined();
}

v1::AuditEntry AuditEntryOf(const FlowChange& change) {
  switch (change.change_case()) {
    case FlowChange::kSetLimit: {
      v1::Limit limit = change.set_limit();
      limit.clear_name();
      return NewAuditEntry("limit set", change.set_limit().name(), InOneLine(limit));
    }
    case FlowChange::kRemoveLimit:
      return NewAuditEntry("limit remove", change.remove_limit());
    case FlowChange::kSetGroup:
      return NewAuditEntry("group set", change.set_group().group(),
                           absl::StrCat("weight: ", change.set_group().weight()));
    case FlowChange::kSetKind: {
      v1::KindSettings settings = change.set_kind().settings();
      settings.clear_kind();
      return NewAuditEntry("kind set", change.set_kind().settings().kind(),
                           (change.set_kind().clear() ? "cleared; " : "") + InOneLine(settings));
    }
    case FlowChange::kPause:
      return NewAuditEntry("pause", WordsFor(change.pause()));
    default:
      return NewAuditEntry("resume", WordsFor(change.resume()));
  }
}

v1::AuditEntry AuditEntryOf(const v1::Schedule& schedule) {
  Words words;
  words.Add("cron", schedule.cron()).Add("zone", schedule.zone());
  words.Add("kind", schedule.job().kind()).Add("group", schedule.job().group());
  return NewAuditEntry("schedule add", schedule.name(), words.Joined());
}

v1::AuditEntry AuditEntryOf(const v1::Token& token) {
  Words words;
  words.Add("allow", absl::StrJoin(VerbNames(token), ","));
  words.Add("kind", absl::StrJoin(token.scope().kinds(), ",")).Add("group", token.scope().group());
  words.AddTime("expires", token.has_expires(), token.expires());
  return NewAuditEntry("token create", token.name(), words.Joined());
}

}  // namespace

v1::AuditEntry NewAuditEntry(std::string action, std::string target, std::string details) {
  v1::AuditEntry entry;
  entry.set_action(std::move(action));
  entry.set_target(std::move(target));
  entry.set_details(std::move(details));
  return entry;
}

v1::AuditEntry AuditEntryOf(const internal::Request& request) {
  switch (request.ask_case()) {
    case internal::Request::kCancel:
      return NewAuditEntry("cancel", FormatJobId(request.cancel()),
                           request.force() ? "by force" : "");
    case internal::Request::kRetry:
      return NewAuditEntry("retry", FormatJobId(request.retry()));
    case internal::Request::kRewind: {
      const v1::RewindRequest& rewind = request.rewind();
      Words words;
      rewind.has_position() ? words.Add("position", absl::StrCat(rewind.position()))
                            : words.Add("to", rewind.to());
      return NewAuditEntry("rewind", FormatJobId(JobOf(rewind.id())), words.Joined());
    }
    case internal::Request::kChangeJobs: {
      const v1::JobAction action = request.change_jobs().action();
      return NewAuditEntry(action == v1::JOB_ACTION_RETRY ? "retry" : "cancel",
                           WordsFor(request.change_jobs().filter()),
                           action == v1::JOB_ACTION_FORCE_CANCEL ? "by force" : "");
    }
    case internal::Request::kPurge: {
      const v1::PurgeRequest& purge = request.purge();
      Words words;
      words.Add("kind", purge.kind()).Add("key", purge.key()).Add("group", purge.group());
      return NewAuditEntry("purge", words.Joined());
    }
    case internal::Request::kChangeFlow:
      return AuditEntryOf(request.change_flow());
    case internal::Request::kPutSchedule:
      return AuditEntryOf(request.put_schedule());
    case internal::Request::kDeleteSchedule:
      return NewAuditEntry("schedule remove", request.delete_schedule());
    case internal::Request::kCreateToken:
      return AuditEntryOf(request.create_token().token());
    case internal::Request::kRevokeToken:
      return NewAuditEntry("token revoke", request.revoke_token());
    default:
      return request.audit();
  }
}

std::string AuditKey(uint64_t time_us) {
  return FlowKey(FlowRowType::kAudit, BigEndian(time_us, 8));
}

internal::FlowRow AuditRow(const v1::AuditEntry& entry, uint64_t place_us) {
  internal::FlowRow row;
  row.set_value(entry.SerializeAsString());
  // Two kernels may use the same time.
  const uint64_t hash = XXH3_64bits(row.value().data(), row.value().size());
  row.set_key(AuditKey(place_us) + BigEndian(hash, 8));
  return row;
}

}  // namespace gyre
