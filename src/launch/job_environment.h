// What a job's inherited environment needs for it to work when the job starts.
#pragma once

#include "base/text.h"

namespace gl::launch {

/// The last value that `own`, a list of NAME=VALUE, gives to the variable.
std::optional<std::string> value_in(const Strings& own, const std::string& name);

/// The file that gives bash scripts `conda` and `module`; empty if it is missing. The first call
/// must come before an upgrade could replace this program.
const std::string& bash_env_file();

/// Has bash read that file, and the user's own BASH_ENV too. `own` are the job's --env variables.
Strings bash_variables(const Strings& own);

/// The names of the variables that point into a login which has ended since the job was submitted.
/// A TMPDIR that is gone is made again if it can be.
Strings stale_login_variables();

}  // namespace gl::launch
