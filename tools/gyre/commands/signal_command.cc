// `gyre signal`.

#include "services/common/text.h"
#include "services/json/job_check.h"
#include "services/protocol/requests.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/console/input.h"
#include "tools/gyre/submit/submitter.h"

namespace gyre {
namespace {

absl::StatusOr<v1::SignalRequest> MakeSignal(const SignalFlags& flags) {
  v1::SignalRequest signal;
  signal.set_id(flags.id);
  signal.set_kind(flags.kind);
  signal.set_key(flags.key);
  signal.set_name(flags.name);
  // With a key, the request can be repeated when the connection breaks.
  signal.set_idempotency_key(flags.idempotency_key.empty() ? RandomIdempotencyKey()
                                                           : flags.idempotency_key);
  absl::Status status = CheckSignal(signal, Limits());
  if (flags.payload != "-") {
    signal.set_payload(flags.payload);
  } else if (status.ok()) {
    status = ReadInput("-", [&signal](std::string_view piece) {
      signal.mutable_payload()->append(piece);
      return CheckSendablePayload(signal.payload());
    });
  }
  if (!status.ok()) return status;
  return signal;
}

}  // namespace

absl::Status SignalCommand(const ClientOptions& client, const SignalFlags& flags) {
  const absl::StatusOr<v1::SignalRequest> signal = MakeSignal(flags);
  if (!signal.ok()) return signal.status();
  ServerApi api(client.server);
  // gRPC would refuse a payload that is far too large, with no advice.
  if (const size_t bytes = signal->payload().size(); bytes > Limits().max_payload_bytes) {
    if (absl::Status status = CheckPayloadSize(api, bytes); !status.ok()) return status;
  }
  const absl::StatusOr<v1::SignalResponse> answer = api.Signal(*signal);
  if (!answer.ok()) return answer.status();
  return Print(client.json ? SignalledAsJson(answer->job(), answer->duplicate()).Line()
                           : Printable(answer->job().id()) + "\n");
}

}  // namespace gyre
