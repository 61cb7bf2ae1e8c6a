#include "kernel/io/internal/os.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <csignal>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace gyre::internal {
namespace {

// The most that Linux passes in one message (SCM_MAX_FD).
constexpr size_t kMaxFdsInMessage = 253;

}  // namespace

absl::Status AddressError(int error, const char* operation, const Address& address) {
  return absl::ErrnoToStatus(error, absl::StrCat(operation, " ", address.ToString()));
}

absl::Status CheckNoZeroByte(const std::string& text) {
  if (text.find('\0') == std::string::npos) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("\"", absl::CHexEscape(text), "\" has a zero byte"));
}

absl::StatusOr<Fd> Duplicate(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (copy.valid()) return copy;
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("duplicate descriptor ", fd));
}

absl::Status SetNonBlocking(int fd) {
  int on = 1;
  return Check(ioctl(fd, FIONBIO, &on), "set non-blocking");
}

absl::Status SetOption(int socket, int level, int name, int value) {
  return Check(setsockopt(socket, level, name, &value, sizeof(value)), "setsockopt");
}

int GetOption(int socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof(value);
  return getsockopt(socket, level, name, &value, &size) == 0 ? value : -1;
}

absl::StatusOr<Fd> NewSocket(const Address& address, int type) {
  Fd fd(socket(address.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return AddressError(errno, "make a socket for", address);
  absl::Status status;
  if (type == SOCK_STREAM && address.family() != AF_UNIX) {
    status.Update(SetOption(fd.get(), IPPROTO_TCP, TCP_NODELAY, 1));
  }
  // So that [::] means the same whatever the machine's default.
  if (address.family() == AF_INET6) {
    status.Update(SetOption(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0));
  }
  if (!status.ok()) return status;
  return fd;
}

ssize_t SendToSocket(int socket, std::span<iovec> parts, int passed_fd) {
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  if (passed_fd >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &passed_fd, sizeof(int));
  }
  return RetryInterrupted([&] { return sendmsg(socket, &message, MSG_NOSIGNAL); });
}

ssize_t WriteToPipe(int fd, std::span<iovec> parts) {
  // Pipes have no MSG_NOSIGNAL, and the process's dispositions are not a library's to change. So
  // hold the signal back on this thread, and swallow it.
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const ssize_t count =
      RetryInterrupted([&] { return writev(fd, parts.data(), static_cast<int>(parts.size())); });
  const int error = errno;
  size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  // A reader that leaves in the middle of the call gives a short count, and the signal too.
  if (count != static_cast<ssize_t>(total)) {
    const timespec no_wait{};
    RetryInterrupted([&] { return sigtimedwait(&broken_pipe, nullptr, &no_wait); });
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return count;
}

ssize_t ReceiveWithFds(int socket, std::span<char> buffer, std::vector<Fd>& fds) {
  iovec part{buffer.data(), buffer.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxFdsInMessage * sizeof(int))];
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(control)};
  const ssize_t count =
      RetryInterrupted([&] { return recvmsg(socket, &message, MSG_CMSG_CLOEXEC); });
  if (count < 0) return count;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
      fds.emplace_back(fd);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) fds.emplace_back();
  return count;
}

}  // namespace gyre::internal
