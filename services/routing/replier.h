// Where the answers to requests go.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace gyre {

// This kernel's router, or a link to another's. Called on the loop's thread, never inside the
// request that it answers.
class Replier {
 public:
  virtual ~Replier() = default;
  // An encoded Reply.
  virtual void Send(std::string_view reply) = 0;
  // False once nobody listens any more.
  virtual bool connected() const = 0;
};

// One request of one replier.
struct Asker {
  bool operator==(const Asker& other) const {
    return replier == other.replier && number == other.number;
  }
  std::shared_ptr<Replier> replier;
  uint64_t number = 0;
  // These two are as in its request.
  bool encode = false;
  bool defer_large = false;
};

}  // namespace gyre
