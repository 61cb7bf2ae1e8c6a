// Serves the dashboard's files and the OpenAPI description. They hold no data, so they are open.
#pragma once

#include "services/http/server.h"

namespace gyre {

void AddFileRoutes(HttpServer& http);

}  // namespace gyre
