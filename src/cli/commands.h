#pragma once

#include "core/text.h"

namespace gl::cli {

// Each takes the arguments after its name, and returns the exit status.

int daemon_command(const Strings& arguments);
int ids_command(const Strings& arguments);
int kill_command(const Strings& arguments);
int run_command(const Strings& arguments);
int show_command(const Strings& arguments);
int status_command(const Strings& arguments);

}  // namespace gl::cli
