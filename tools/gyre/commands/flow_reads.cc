// `gyre why`, and the `list` of `gyre limit`, `gyre pause`, `gyre kind` and `gyre group`.

#include "services/json/flow_json.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/flow_commands.h"
#include "tools/gyre/commands/flow_output.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

using FlowPage = v1::ListFlowResponse;

// The pages go through their lists in this order, so a command can stop before the last page.
bool IsPastGroups(const FlowPage& page) { return page.next_page_token().empty(); }
bool IsPastKinds(const FlowPage& page) { return !page.groups().empty() || IsPastGroups(page); }
bool IsPastHolds(const FlowPage& page) { return !page.kinds().empty() || IsPastKinds(page); }
bool IsPastLimits(const FlowPage& page) { return !page.holds().empty() || IsPastHolds(page); }

template <typename Item>
absl::Status PrintList(const ClientOptions& client,
                       const google::protobuf::RepeatedPtrField<Item>& (FlowPage::*items)() const,
                       bool (*is_past)(const FlowPage&), JsonObject (*as_json)(const Item&),
                       std::string (*as_line)(const Item&)) {
  ServerApi api(client.server);
  std::string page_token;
  while (true) {
    const absl::StatusOr<FlowPage> page = api.ListFlow(page_token);
    if (!page.ok()) return page.status();
    std::string out;
    for (const Item& item : ((*page).*items)()) {
      out += client.json ? as_json(item).Line() : as_line(item);
    }
    if (absl::Status printed = Print(out); !printed.ok() || is_past(*page)) return printed;
    page_token = page->next_page_token();
  }
}

}  // namespace

absl::Status ListLimitsCommand(const ClientOptions& client) {
  return PrintList(client, &FlowPage::limits, IsPastLimits, LimitStatusAsJson, LimitLine);
}

absl::Status ListHoldsCommand(const ClientOptions& client) {
  return PrintList(client, &FlowPage::holds, IsPastHolds, HoldAsJson, HoldLine);
}

absl::Status ListKindsCommand(const ClientOptions& client) {
  return PrintList(client, &FlowPage::kinds, IsPastKinds, KindSettingsAsJson, KindLine);
}

absl::Status ListGroupsCommand(const ClientOptions& client) {
  return PrintList(client, &FlowPage::groups, IsPastGroups, GroupAsJson, GroupLine);
}

absl::Status WhyCommand(const ClientOptions& client, const std::string& id) {
  const absl::StatusOr<v1::WhyResponse> why = ServerApi(client.server).Why(id);
  if (!why.ok()) return why.status();
  return Print(client.json ? WhyAsJson(*why).Line()
                           : TabbedLine({ReasonName(why->reason()), why->explanation()}));
}

}  // namespace gyre
