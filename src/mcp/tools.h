#pragma once

#include <nlohmann/json_fwd.hpp>

#include "client/endpoint.h"

namespace gl::mcp {

/// What an agent may do.
struct Tools {
  cli::EndpointOptions endpoint;
  bool allow_submit = false;
  cli::OptionalText agent;  ///< It submits under this name, and can kill no other jobs.

  [[nodiscard]] nlohmann::json list() const;
  /// Fails with kBadRequest if there is no such tool.
  [[nodiscard]] Result<std::string> call(const std::string& name,
                                         const nlohmann::json& arguments) const;
};

}  // namespace gl::mcp
