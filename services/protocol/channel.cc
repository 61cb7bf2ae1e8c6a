#include "services/protocol/channel.h"

#include <cstdint>

#include "google/protobuf/io/coded_stream.h"

namespace gyre {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr size_t kHeaderBytes = sizeof(uint32_t);
constexpr size_t kKeptBufferBytes = 4 << 20;

std::string HeaderFor(size_t size) {
  std::string header(kHeaderBytes, '\0');
  CodedOutputStream::WriteLittleEndian32ToArray(static_cast<uint32_t>(size),
                                                reinterpret_cast<uint8_t*>(header.data()));
  return header;
}

}  // namespace

absl::Status Channel::SendEncoded(std::string_view message, Fd fd) {
  if (message.size() > kMaxMessageBytes) {
    return absl::ResourceExhaustedError("the message is too large");
  }
  std::string frame = HeaderFor(message.size());
  frame.append(message);
  return fd.valid() ? stream_->WriteWithFd(std::move(frame), std::move(fd))
                    : stream_->Write(std::move(frame));
}

void Channel::StartEncoded(absl::AnyInvocable<bool(std::string_view)> on_frame,
                           absl::AnyInvocable<void(absl::Status)> on_end) {
  stream_->StartReading([this, alive = std::weak_ptr(alive_), on_frame = std::move(on_frame),
                         on_end = std::move(on_end),
                         buffer = std::string()](absl::StatusOr<std::string_view> chunk) mutable {
    const auto end = [&](absl::Status status) {
      auto callback = std::move(on_end);
      stream_->StopReading();
      callback(std::move(status));
    };
    if (!chunk.ok()) return end(chunk.status());
    if (chunk->empty()) return end(absl::UnavailableError("the other side closed the channel"));
    buffer.append(*chunk);
    std::string_view rest = buffer;
    while (rest.size() >= kHeaderBytes) {
      uint32_t size = 0;
      CodedInputStream::ReadLittleEndian32FromArray(reinterpret_cast<const uint8_t*>(rest.data()),
                                                    &size);
      if (size > kMaxMessageBytes) return end(absl::DataLossError("a message is too large"));
      if (rest.size() < kHeaderBytes + size) break;
      if (!on_frame(rest.substr(kHeaderBytes, size))) {
        return end(absl::DataLossError("a message is malformed"));
      }
      if (alive.expired() || stream_->closed()) return;
      rest.remove_prefix(kHeaderBytes + size);
    }
    buffer.erase(0, buffer.size() - rest.size());
    // One huge message must not hold its memory for the life of the channel.
    if (buffer.capacity() > kKeptBufferBytes && buffer.size() < buffer.capacity() / 4) {
      buffer.shrink_to_fit();
    }
  });
}

}  // namespace gyre
