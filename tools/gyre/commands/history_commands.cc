// `gyre history`, `gyre tree` and `gyre rewind`.

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/json/job_check.h"
#include "services/json/workflow_json.h"
#include "services/protocol/requests.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

constexpr size_t kMaxShownResultBytes = 200;
// Or the spaces before a long chain of jobs would grow with the square of its length.
constexpr size_t kMaxIndentedDepth = 40;

std::string Shortened(const std::string& result) {
  if (result.size() <= kMaxShownResultBytes) return result;
  size_t end = kMaxShownResultBytes;
  // Not in the middle of a character.
  while (end > kMaxShownResultBytes - 3 && (result[end] & 0xc0) == 0x80) --end;
  return absl::StrCat(result.substr(0, end), "... (", result.size(), " bytes)");
}

std::string DetailOf(const v1::Entry& entry) {
  if (entry.status() != v1::ENTRY_STATUS_SUCCEEDED) {
    const bool timed = entry.status() == v1::ENTRY_STATUS_PENDING && entry.has_due();
    return timed ? "due " + FormatTime(entry.due()) : entry.error();
  }
  if (entry.type() != v1::ENTRY_TYPE_FIRST) return Shortened(entry.result());
  if (entry.has_child()) return absl::StrCat("child ", entry.child());
  if (entry.has_signal()) return "signal " + entry.signal() + ": " + Shortened(entry.result());
  return "timer";
}

std::string EntryLine(const v1::Entry& entry) {
  return TabbedLine({absl::StrCat(entry.position()), TypeName(entry.type()),
                     entry.name().empty() ? entry.kind() : entry.name(), StatusName(entry.status()),
                     FormatTime(entry.started()), entry.job(), DetailOf(entry)});
}

std::string NodeLine(const v1::TreeNode& node) {
  const v1::Job& job = node.job();
  return std::string(2 * std::min<size_t>(node.depth(), kMaxIndentedDepth), ' ') +
         TabbedLine({job.id(), StatusName(job), job.kind(), job.key(), node.name(), RemarkOn(job)});
}

}  // namespace

absl::Status HistoryCommand(const ClientOptions& client, const std::string& id) {
  if (absl::Status status = CheckUtf8("id", id); !status.ok()) return status;
  ServerApi api(client.server);
  std::optional<uint32_t> generation;
  for (std::optional<uint32_t> position = 0; position.has_value();) {
    const absl::StatusOr<v1::HistoryResponse> page = api.History(id, *position);
    if (!page.ok()) return page.status();
    if (generation.has_value() && generation != page->state().generation()) {
      return absl::FailedPreconditionError(
          "the job restarted or was rewound while its history was being read; try again");
    }
    generation = page->state().generation();
    std::string out;
    for (const v1::Entry& entry : page->entries()) {
      out += client.json ? EntryAsJson(entry).Line() : EntryLine(entry);
    }
    if (absl::Status printed = Print(out); !printed.ok()) return printed;
    position = PositionAfter(*page);
  }
  return absl::OkStatus();
}

absl::Status TreeCommand(const ClientOptions& client, const std::string& id) {
  if (absl::Status status = CheckUtf8("id", id); !status.ok()) return status;
  const absl::StatusOr<v1::TreeResponse> tree = ServerApi(client.server).Tree(id);
  if (!tree.ok()) return tree.status();
  std::string out;
  for (const v1::TreeNode& node : tree->nodes()) {
    out += client.json ? TreeNodeAsJson(node).Line() : NodeLine(node);
  }
  absl::Status printed = Print(out);
  if (tree->truncated()) {
    Complain(absl::StrCat("only ", tree->nodes_size(),
                          " jobs of the tree are shown; `gyre history` lists all children of a "
                          "job, and `gyre tree` takes any of them"));
  }
  return printed;
}

absl::Status RewindCommand(const ClientOptions& client, const std::string& id,
                           const std::string& to, std::optional<uint32_t> position) {
  if (to.empty() && !position.has_value()) {
    return absl::InvalidArgumentError(
        "name an entry with --to or --position; `gyre history` lists them");
  }
  v1::RewindRequest request;
  request.set_id(id);
  request.set_to(to);
  if (position.has_value()) request.set_position(*position);
  if (absl::Status status = CheckRewind(request); !status.ok()) return status;
  const absl::StatusOr<v1::RewindResponse> answer = ServerApi(client.server).Rewind(request);
  if (!answer.ok()) return answer.status();
  return Print(client.json ? JobAsJson(answer->job()).Line() : SummaryLine(answer->job()));
}

}  // namespace gyre
