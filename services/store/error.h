// Inside a back end errors travel as exceptions, and become a status where they leave it.
#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"

namespace gyre {

class StoreError : public std::runtime_error {
 public:
  explicit StoreError(const std::string& message,
                      absl::StatusCode code = absl::StatusCode::kInternal)
      : std::runtime_error(message), code_(code) {}

  absl::Status status() const { return {code_, what()}; }

 private:
  absl::StatusCode code_;
};

// For code that does not know which file or database holds the store.
[[noreturn]] inline void ThrowStoreDamaged(const std::string& how) {
  throw StoreError("the store is damaged: " + how, absl::StatusCode::kDataLoss);
}

// What `function` returns, or else what it throws.
template <typename Function, typename Value = std::invoke_result_t<Function>>
std::conditional_t<std::is_void_v<Value>, absl::Status, absl::StatusOr<Value>> CatchStoreErrors(
    Function function) {
  try {
    if constexpr (std::is_void_v<Value>) {
      function();
      return absl::OkStatus();
    } else {
      return function();
    }
  } catch (const StoreError& error) {
    return error.status();
  } catch (const std::runtime_error& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace gyre
