// The views that are programs of their own so that `run` does not load their libraries.

#include "cli/commands/commands.h"
#include "os/files.h"
#include "os/spawn.h"
#include "term/options.h"
#include "term/output.h"

namespace gl::cli {
namespace {

int become_companion(const char* name, Strings arguments) {
  const auto program = os::find_companion(name);
  if (!program) return report(program.error());
  arguments.emplace(arguments.begin(), program_name());
  ::execv(program->c_str(), os::exec_array(arguments).data());
  return report(os::cannot("execute", *program).value());
}

}  // namespace

int top_command(const Strings& arguments) { return become_companion("gpu-lease-top", arguments); }
int web_command(const Strings& arguments) { return become_companion("gpu-lease-web", arguments); }
int mcp_command(const Strings& arguments) { return become_companion("gpu-lease-mcp", arguments); }

}  // namespace gl::cli
