// Lets a service's calls answer with bytes that are encoded already, which calls can share.
#pragma once

#include "google/protobuf/descriptor.h"

namespace gyre::rpc {

// Requests are still decoded by gRPC, unlike those of its raw methods. The type of the request
// tells which method is meant, and that must be an asynchronous one.
template <typename Service>
class EncodedService final : public Service {
 public:
  template <typename Context, typename In>
  void RequestUnary(Context* context, In* request, auto... rest) {
    this->RequestAsyncUnary(MethodOf<In>(), context, request, rest...);
  }

  template <typename Context, typename In>
  void RequestServerStream(Context* context, In* request, auto... rest) {
    this->RequestAsyncServerStreaming(MethodOf<In>(), context, request, rest...);
  }

 private:
  template <typename In>
  static int MethodOf() {
    const google::protobuf::ServiceDescriptor& service = *In::descriptor()->file()->service(0);
    int index = 0;
    while (service.method(index)->input_type() != In::descriptor()) ++index;
    return index;
  }
};

}  // namespace gyre::rpc
