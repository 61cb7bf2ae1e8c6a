#include "services/supervisor/web/files.h"

#include <string>

#include "services/supervisor/web/embedded_files.h"

namespace gyre {
namespace {

// Should users' text ever reach the page as markup, it could still run and send nothing.
constexpr char kPolicy[] =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

const char* TypeOf(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "application/json";
}

}  // namespace

void AddFileRoutes(HttpServer& http) {
  for (const EmbeddedFile& file : EmbeddedFiles()) {
    const auto answer = [file](const HttpRequest&) {
      return HttpResponse{.body = std::string(file.text),
                          .content_type = TypeOf(file.name),
                          .headers = {{"Content-Security-Policy", kPolicy}}};
    };
    const std::string path = file.name == "dashboard/index.html" ? "" : std::string(file.name);
    http.Show("/" + path, answer, Access::kOpen);
  }
}

}  // namespace gyre
