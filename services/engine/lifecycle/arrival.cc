#include "services/engine/lifecycle/arrival.h"

#include "gyre/internal/peer.pb.h"
#include "services/protocol/wire.h"

namespace gyre {

bool Arrival::Merge(std::string_view part) {
  Fields fields(part);
  bool ok = true;
  while (ok && fields.Next()) {
    switch (fields.field()) {
      case internal::Submission::kJobFieldNumber:
        ok = spec.Read(fields.bytes());
        break;
      case internal::Submission::kTokenFieldNumber:
        ok = token.Merge(fields.bytes());
        break;
      case internal::Submission::kWaitFieldNumber:
        wait = fields.number() != 0;
        break;
      case internal::Submission::kCallersFieldNumber:
        callers.emplace_back(fields.bytes());
        break;
      case internal::Submission::kFailureFieldNumber:
        failure = fields.bytes();
        break;
      default:
        break;
    }
  }
  return ok && fields.ok();
}

}  // namespace gyre
