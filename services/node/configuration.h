// Turns the configuration that a supervisor sends into that of a kernel's parts.
#pragma once

#include "gyre/internal/control.pb.h"
#include "services/engine/commit/settings.h"
#include "services/store/backend.h"

namespace gyre {

Settings SettingsFrom(const internal::KernelConfig& config);
Retention RetentionFrom(const internal::KernelConfig& config);

}  // namespace gyre
