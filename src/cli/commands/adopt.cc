#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "os/process_tree.h"
#include "term/output.h"

namespace gl::cli {

int adopt_command(const Strings& arguments) {
  EndpointOptions endpoint;
  OptionalText time;
  OptionalText name;
  bool json = false;
  Strings pids;
  const Syntax syntax{
      .command = "adopt",
      .synopsis = "[OPTIONS] PID",
      .about =
          "Lease the GPUs that a process of yours is on already, until it and its children "
          "have\nended. It is not restarted, and gets no fence.",
      .examples = "adopt 4242\nadopt 4242 --time 6",
      .options = endpoint.after({{"--time", "DURATION", "A time limit, counted from now", &time},
                                 {"--name", "TEXT", "A label for status", &name},
                                 json_option(json)}),
      .operands = &pids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto pid = pids.size() == 1 ? to_integer<int>(trim(pids.front())) : std::nullopt;
  if (!pid || *pid < 1)
    return report({Code::kUsage, formatted("{} is not one pid; write it like 4242",
                                           quoted_value(join(pids, " ")))},
                  json);
  const uint64_t mark = os::new_mark();
  const auto limit = duration_flag("--time", time);
  const auto job =
      limit ? ask_daemon<protocol::JobView>(
                  endpoint, protocol::AdoptRequest{*pid, mark, name.value_or(""), *limit})
            : pass_on(limit);
  if (!job) return report(job.error(), json);
  if (const auto process = os::inspect_process(*pid)) {
    for (const os::ProcessInfo& member : os::find_tree({mark, ::geteuid(), process->id}))
      os::set_mark(member.id.pid, mark);
  }
  if (json) return print(protocol::to_json(*job));
  return print(
      formatted("Job {} holds {}GPU {} for pid {}{}\n", job->id, job->simulated ? "simulated " : "",
                comma_list(job->gpus), *pid,
                job->time_limit ? ", for at most " + format_duration(*job->time_limit) : ""));
}

}  // namespace gl::cli
