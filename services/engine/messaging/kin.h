// What a job passes on to the jobs that it sends, spawns and calls, and what those tell it back.
// Any thread may call these.
#pragma once

#include "services/engine/state/model.h"

namespace gyre {

// Gives a follow-up, a call or a child its parent's group and metadata. The job's own win.
void Inherit(const Spec& parent, v1::JobSpec& job);

internal::Notice::News AcceptanceOf(const LiveJob& job);
// It has finished.
internal::Notice::News EndingOf(const LiveJob& job);

}  // namespace gyre
