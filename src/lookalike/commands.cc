#include "lookalike/commands.h"

#include "os/files.h"
#include "term/output.h"

namespace gl::lookalike {

Result<cli::Endpoint> local_endpoint() {
  auto endpoint = cli::find_endpoint({});
  if (!endpoint || endpoint->back_end.empty()) return endpoint;
  return fail(Code::kUsage,
              "this is gpu-lease's look-alike, and its back end here is a real Slurm; take the "
              "folder of 'gpu-lease slurm-path' off PATH");
}

Result<cli::DaemonLink> connect_to_daemon() {
  const auto endpoint = local_endpoint();
  return endpoint ? cli::DaemonLink::connect(*endpoint) : pass_on(endpoint);
}

void complain(std::string_view message, std::string_view level) {
  os::write_all(STDERR_FILENO, formatted("{}: {}: {}\n", program_invocation_short_name, level,
                                         printable(cli::as_typed(std::string(message)))));
}

Result<int> put(std::string_view text) {
  if (os::write_all(STDOUT_FILENO, text)) return 0;
  return os::cannot("write to", "standard output");
}

}  // namespace gl::lookalike
