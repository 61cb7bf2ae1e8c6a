#include "services/routing/preamble.h"

#include <endian.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

#include "kernel/io/fd_watch.h"

namespace gyre {
namespace {

// Neither HTTP/2 nor TLS can start with it. The last byte is the protocol's version.
constexpr std::array<char, 8> kMagic = {'\x89', 'g', 'y', 'r', 'e', '\r', '\n', 1};

struct Preamble {
  std::array<char, 8> magic;
  uint64_t incarnation;  // Big-endian.
};

}  // namespace

std::string PreambleFor(uint64_t incarnation) {
  const Preamble preamble{kMagic, htobe64(incarnation)};
  return {reinterpret_cast<const char*>(&preamble), sizeof(preamble)};
}

Task<absl::StatusOr<uint64_t>> TakePreamble(int socket) {
  FdWatch watch(co_await CurrentLoop());
  if (const absl::Status opened = watch.Open(socket); !opened.ok()) co_return opened;
  const absl::StatusOr<uint32_t> readable = co_await watch.Wait(EPOLLIN);
  if (!readable.ok()) co_return readable.status();
  // Should a network ever split these few bytes, the link fails and is dialled again.
  Preamble preamble{};
  const auto receive = [&](int flags) {
    return recv(socket, &preamble, sizeof(preamble), flags | MSG_DONTWAIT) == sizeof(preamble);
  };
  if (!receive(MSG_PEEK) || preamble.magic != kMagic || !receive(0)) {
    co_return absl::NotFoundError("the connection is not a link");
  }
  co_return be64toh(preamble.incarnation);
}

}  // namespace gyre
