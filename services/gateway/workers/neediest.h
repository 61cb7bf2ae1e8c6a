// Which kernels should get the next free slots of a kind, among those that have jobs for them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "services/gateway/workers/offers.h"

namespace gyre {

using Sources = std::vector<std::shared_ptr<Source>>;

// Keeps those with the most urgent jobs; of them, those with a group that has had no turn; and
// failing that, those whose groups have had the least running time. They stay in order.
void KeepNeediest(Sources& sources, absl::FunctionRef<bool(const Source&)> has_suspect);

// The priority below which the source's jobs must wait for those of another.
std::optional<int> FloorFor(const Source& source, const Sources& sources);

}  // namespace gyre
