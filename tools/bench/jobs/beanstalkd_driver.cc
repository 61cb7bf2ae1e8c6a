// beanstalkd_driver PORT [OPTIONS]: its protocol has no batches, so commands are pipelined.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/bench/jobs/load.h"

namespace gyre::bench {
namespace {

class BeanstalkdQueue final : public Queue {
 public:
  explicit BeanstalkdQueue(const Options& options)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)), input_(fdopen(socket_, "r"), std::fclose) {
    const uint16_t port = std::stoi(options.address);
    const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int on = 1;
    setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      Die("cannot connect");
    }
  }

  void Submit(const std::vector<std::string>& payloads, Ledger& ledger) override {
    std::string commands;
    for (const std::string& payload : payloads) {
      absl::StrAppend(&commands, "put 0 0 60 ", payload.size(), "\r\n", payload, "\r\n");
    }
    Send(commands);
    for (const std::string& payload : payloads) ledger.Accepted(Expect("INSERTED").at(1), payload);
  }

  void Work(size_t, Ledger& ledger) override {
    Send("reserve\r\n");
    while (true) {
      const std::vector<std::string> words = Expect("RESERVED");
      std::string payload(std::stoul(words.at(2)) + 2, '\0');
      if (std::fread(payload.data(), payload.size(), 1, input_.get()) != 1) Die("it hung up");
      payload.resize(payload.size() - 2);
      Send("delete " + words[1] + "\r\nreserve\r\n");
      Expect("DELETED");
      ledger.Finished(words[1], payload);
    }
  }

 private:
  void Send(const std::string& bytes) const {
    if (send(socket_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) Die("it hung up");
  }

  std::vector<std::string> Expect(const std::string& first_word) {
    std::array<char, 256> line{};
    if (std::fgets(line.data(), line.size(), input_.get()) == nullptr) Die("it hung up");
    std::vector<std::string> words = absl::StrSplit(line.data(), absl::ByAnyChar(" \r"));
    if (words[0] != first_word) Die(line.data());
    return words;
  }

  const int socket_;
  const std::unique_ptr<FILE, int (*)(FILE*)> input_;
};

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  using gyre::bench::Options;
  gyre::bench::RunLoad(argc, argv, std::make_unique<gyre::bench::BeanstalkdQueue, const Options&>);
}
