// The Slurm back end. With no arguments it stands in for the daemon, on its standard input.

#include "os/files.h"
#include "protocol/codec.h"
#include "slurm/serve.h"
#include "slurm/start.h"
#include "slurm/tag.h"

int main(int argc, char** argv) {
  using namespace gl;
  if (argc < 3) {
    slurm::serve(os::Fd(STDIN_FILENO));
    return 0;
  }
  const bool is_task = std::string_view(argv[1]) == "--task";
  const auto plan =
      protocol::decode_record<protocol::ForeignRun>(is_task ? slurm::unescape(argv[2]) : argv[2]);
  std::pair<int, std::string> ending;
  if (plan && is_task) {
    ending = slurm::become_task(*plan);
  } else if (const auto status = plan ? slurm::run(*plan) : pass_on(plan)) {
    return *status;
  } else {
    ending = {exit_status_for(status.error().code), status.error().message};
  }
  os::write_all(STDERR_FILENO, formatted("gpu-lease: {}\n", printable(ending.second)));
  return ending.first;
}
