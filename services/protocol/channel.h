// Protobuf messages over a stream, each behind its length. It joins a supervisor to its kernels,
// and kernels to one another.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "kernel/io/stream.h"
#include "services/protocol/wire.h"

namespace gyre {

// Used on its loop's thread. A callback may destroy the channel.
class Channel {
 public:
  static constexpr size_t kMaxMessageBytes = size_t{256} << 20;

  // The queue has room for the largest message behind another.
  explicit Channel(std::unique_ptr<Stream> stream) : stream_(std::move(stream)) {
    stream_->set_write_limit(2 * kMaxMessageBytes);
  }
  explicit Channel(Loop& loop) : Channel(std::make_unique<Stream>(loop)) {}

  // To open or connect before Start, and to take the descriptor that came with a message.
  Stream& stream() { return *stream_; }

  // Calls `on_message` for each message until the stream ends or breaks, and then `on_end`, once.
  template <typename Message>
  void Start(absl::AnyInvocable<void(Message)> on_message,
             absl::AnyInvocable<void(absl::Status)> on_end) {
    StartEncoded(
        [on_message = std::move(on_message)](std::string_view frame) mutable {
          Message message;
          if (!Decode(frame, message)) return false;
          on_message(std::move(message));
          return true;
        },
        std::move(on_end));
  }

  // The same with messages as they came. `on_frame` returns false for one that is malformed.
  void StartEncoded(absl::AnyInvocable<bool(std::string_view)> on_frame,
                    absl::AnyInvocable<void(absl::Status)> on_end);

  // Fails if the stream is broken or its queue is full. `fd`, if valid, travels with the message.
  absl::Status Send(const google::protobuf::MessageLite& message, Fd fd = Fd()) {
    return SendEncoded(message.SerializeAsString(), std::move(fd));
  }
  absl::Status SendEncoded(std::string_view message, Fd fd = Fd());

 private:
  const std::unique_ptr<Stream> stream_;
  // Expires with the channel, which tells a read callback to stop delivering.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};

}  // namespace gyre
