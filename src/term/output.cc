#include "term/output.h"

#include "os/files.h"
#include "protocol/codec.h"

namespace gl::cli {

std::string_view program_name() {
  return std::string_view(program_invocation_short_name) == "gpuq" ? "gpuq" : "gpu-lease";
}

int print(std::string_view text) {
  if (os::write_all(STDOUT_FILENO, text)) return 0;
  say(os::cannot("write to", "standard output").value().message);
  return kExitOwnFailure;
}

void say(std::string_view message) {
  os::write_all(STDERR_FILENO, formatted("{}: {}\n", program_name(), printable(message)));
}

int report(const Error& error, bool as_json) {
  if (as_json) {
    print(protocol::error_to_json(error));
  } else {
    say(error.message);
  }
  return exit_status_for(error.code);
}

}  // namespace gl::cli
