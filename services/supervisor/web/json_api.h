// The JSON routes that ask the kernels, from every *_routes.cc. They are public, and openapi.json
// describes them.
#pragma once

#include <string>

#include "services/http/server.h"
#include "services/protocol/limits.h"
#include "services/routing/router.h"

namespace gyre {

// While `outage` is not empty, every request is refused with it. It and the router must outlive the
// server.
void AddJsonApi(HttpServer& http, Router& router, const Limits& limits, const std::string& outage);

}  // namespace gyre
