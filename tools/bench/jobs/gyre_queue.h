// gyre as a Queue, through workers of its own unless --keys or --kind is given. Like gyre's own
// clients it numbers its jobs, and uses the compact form if the server has it.
#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "tools/bench/jobs/load.h"

namespace gyre::bench {

// Of the jobs that are for the driver's own workers.
inline constexpr char kWorkKind[] = "work";

// A connection of its own.
std::shared_ptr<grpc::Channel> NewChannel(const std::string& address);

// `options` must outlive it.
std::unique_ptr<Queue> ConnectToGyre(const Options& options);

}  // namespace gyre::bench
