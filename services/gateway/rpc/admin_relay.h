// How a gRPC server's Admin service reaches the supervisor.
#pragma once

#include <functional>
#include <future>

#include "gyre/internal/control.pb.h"

namespace gyre {

// It is called on gRPC's threads.
using AdminRelay = std::function<std::future<internal::AdminAnswer>(internal::AdminCall)>;

}  // namespace gyre
