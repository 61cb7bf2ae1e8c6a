// The settings of flow control, and why a job waits, as JSON, alike for `--json` and over HTTP. The
// names of the fields are public. Any thread may call these.
#pragma once

#include <string>

#include "gyre/v1/flow.pb.h"
#include "gyre/v1/jobs.pb.h"
#include "services/json/json_writer.h"

namespace gyre {

JsonObject LimitAsJson(const v1::Limit& limit);
JsonObject LimitStatusAsJson(const v1::LimitStatus& status);
JsonObject RemovedAsJson(const std::string& name);
JsonObject GroupAsJson(const v1::GroupSettings& group);
JsonObject KindSettingsAsJson(const v1::KindSettings& kind);
JsonObject SelectionAsJson(const v1::Selection& selection);
JsonObject HoldAsJson(const v1::Hold& hold);
JsonObject FlowPageAsJson(const v1::ListFlowResponse& page);

const char* ReasonName(v1::Reason reason);
JsonObject WhyAsJson(const v1::WhyResponse& why);

}  // namespace gyre
