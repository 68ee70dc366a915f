#pragma once

#include <string>

namespace gl::daemon {

/// If the disk of this folder of logs is nearly full, empties the oldest logs of the user whose
/// logs take the most. It blocks, so it is not for the loop.
void make_room_for_logs(const std::string& folder);

}  // namespace gl::daemon
