#pragma once

#include <tl/expected.hpp>

#include <array>
#include <string>
#include <utility>

#include "base/format.h"
#include "base/names.h"

namespace gl {

/// Why something failed. Scripts match on the names, so they never change.
enum class Code {
  kInternal,
  kUsage,
  kImpossible,
  kBusy,
  kWaitTimeout,
  kDriver,
  kNoGpu,
  kNoDaemon,
  kSocketRefused,
  kStaleSocket,
  kDevicesHidden,
  kNotFound,
  kDenied,
  kBadRequest,
  kLimit,
  kStorage,
  kCancelled,
};

constexpr auto names_of(Code /*unused*/) {
  return std::to_array<std::string_view>({"internal", "usage", "impossible", "busy", "wait_timeout",
                                          "driver", "no_gpu", "no_daemon", "socket_refused",
                                          "stale_socket", "devices_hidden", "not_found", "denied",
                                          "bad_request", "limit", "storage", "cancelled"});
}

/// One line that says what failed, why, and what to do next.
struct Error {
  Code code = Code::kInternal;
  std::string message;
};

template <typename T = void>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
};

using Failure = tl::unexpected<Error>;

template <typename... Args>
Failure fail(Code code, fmt::format_string<const Args&...> pattern, const Args&... args) {
  return Failure(Error{code, format_erased(pattern, fmt::make_format_args(args...))});
}

/// Hands a failed result's error to the caller.
template <typename T>
Failure pass_on(const Result<T>& failed) {
  return Failure(failed.error());
}

constexpr int kExitTimeLimit = 124;
constexpr int kExitOwnFailure = 125;
constexpr int kExitNotExecutable = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;

/// The exit status of a command that ends with this error.
constexpr int exit_status_for(Code code) {
  switch (code) {
    case Code::kNotFound:
    case Code::kDenied: return 1;
    case Code::kUsage:
    case Code::kImpossible: return 2;
    case Code::kBusy:
    case Code::kWaitTimeout:
    case Code::kDriver:
    case Code::kLimit: return 75;
    case Code::kCancelled: return 143;
    default: return kExitOwnFailure;
  }
}

}  // namespace gl
