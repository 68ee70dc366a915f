// The keys of the configuration file, and the member of `Config` that each key sets.
#pragma once

#include <variant>

#include "daemon/runtime/config.h"

namespace gl::daemon {

/// A time limit for which "none" lifts the more general limits, while an absent key keeps them.
struct LongestTime {
  std::optional<Duration>* value;
};

/// How long to keep something. "6M" is refused, as people mean months and it would be minutes.
struct KeepingTime {
  std::optional<Duration>* value;
};

/// A list of GPUs, whose indices need no quotes.
struct GpuList {
  Strings* value;
};

/// A number for which "none" means unset, rather than unlimited.
struct Count {
  std::optional<int>* value;
};

/// Where a key's value goes. The type says how the value is read.
using Target = std::variant<Count, std::optional<Bytes>*, bool*, int*, Bytes*, Duration*,
                            std::optional<Duration>*, std::string*, Strings*,
                            std::map<std::string, std::string>*, Order*, Enforcement*,
                            OutsideAction*, std::vector<int>*, std::optional<int>*, LongestTime,
                            KeepingTime, GpuList, std::map<std::string, Limits>*>;

struct Setting {
  std::string_view key;
  Target target;
};

/// The targets point into `config`.
std::vector<Setting> settings_of(Config& config);

}  // namespace gl::daemon
