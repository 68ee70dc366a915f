// Include toml++ through this file alone. It is slow to compile.
#pragma once

// toml++ asserts on some malformed text, such as a heading with curly quotes, just before it would
// report the mistake. A typing error in the configuration must not abort the daemon.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>
