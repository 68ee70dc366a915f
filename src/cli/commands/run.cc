#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/session/foreground_job.h"
#include "client/job_wait.h"
#include "launch/visibility.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "term/output.h"

namespace gl::cli {
namespace {

struct RunOptions {
  JobOptions job{Scope::kRun};
  EndpointOptions endpoint;
  bool wait = false;
  OptionalText wait_timeout;
  bool within_visible = false;
  OptionalText inside;
  OptionalText key;
  Strings command;
};

Result<protocol::RunRequest> make_request(const RunOptions& options) {
  auto job = options.job.read();
  if (!job) return pass_on(job);
  job->spec.command = shell_words(options.command).substr(0, kLongestCommandText);
  job->spec.key = options.key.value_or("");
  protocol::RunRequest request{.job = std::move(*job),
                               .wait = options.wait || options.wait_timeout,
                               // Some schedulers use no cgroup that the daemon could recognise.
                               .in_place = !launch::host_job().empty()};

  if (options.key && !request.wait)
    return fail(Code::kUsage,
                "--key keeps a place in the queue, so it needs --wait-timeout or --wait");
  return request;
}

Result<RunPlan> make_plan(const RunOptions& options) {
  auto request = make_request(options);
  if (!request) return pass_on(request);
  const auto wait_timeout = duration_flag("--wait-timeout", options.wait_timeout);
  if (!wait_timeout) return pass_on(wait_timeout);
  if (options.command.empty()) {
    return fail(Code::kUsage,
                "no command to run; put it after --, as in '{} run -- python train.py'",
                program_name());
  }
  Strings& variables = request->job.spec.script.variables;
  launch::CommandTemplate command{options.command, variables};
  // Their values may be secret, and the daemon has no use for them.
  for (std::string& variable : variables)
    variable.resize(std::min(variable.find('='), variable.size()));

  if (auto checked = launch::check_template(command, request->job.spec.gpus.count); !checked) {
    return pass_on(checked);
  }
  const auto endpoint = find_endpoint(options.endpoint);
  if (!endpoint) return pass_on(endpoint);

  // So that gpu-lease commands inside the job find the same daemon.
  if (!endpoint->flags.empty()) {
    command.variables.insert(command.variables.begin(),
                             "GPU_LEASE_SOCKET=" + os::absolute_path(endpoint->socket));
  }
  return RunPlan{*endpoint, *request, std::move(command), *wait_timeout};
}

/// The UUIDs of the GPUs that CUDA would show the caller now.
Result<Strings> visible_uuids(DaemonLink& link) {
  const auto machine = link.ask<protocol::MachineReply>(protocol::MachineRequest{});
  if (!machine) return pass_on(machine);
  if (auto seen = launch::check_any_reachable(machine->files); !seen) return pass_on(seen);
  const auto reachable = launch::reachable_indices(machine->files);
  std::vector<size_t> all(reachable.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = i;
  // Empty means none, and unset all.
  const bool amd = !machine->gpus.empty() && machine->gpus.front().is_amd();
  const char* mask = std::getenv(amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
  return launch::uuids_in_mask(mask != nullptr ? mask : comma_list(all), machine->gpus, reachable);
}

Result<> await_reservation(const RunOptions& options, const RunPlan& plan) {
  const protocol::RunRequest& request = plan.request;
  const auto reservation =
      ask_daemon<protocol::JobView>(options.endpoint, protocol::ShowRequest{request.inside});
  if (!reservation) return {};  // The request itself will be refused, and say why.

  if (reservation->state != JobState::kQueued || reservation->kind != JobKind::kReservation)
    return {};
  say(formatted("reservation {} is waiting: {}", request.inside, reservation->reason));
  const Duration began = os::monotonic_time();
  const auto started =
      JobWait(options.endpoint, {request.inside, true})
          .await(plan.wait_timeout ? std::optional(began + *plan.wait_timeout) : std::nullopt);
  if (!started) return pass_on(started);
  if (!*started)
    return fail(Code::kWaitTimeout, "reservation {} has no GPUs yet; try again, or wait longer",
                request.inside);
  return {};
}

/// A command that runs elsewhere cannot be our child, so the back end takes our place.
Result<int> hand_over(const RunOptions& options, const RunPlan& plan) {
  if (options.within_visible)
    return fail(Code::kUsage, "--within-visible has no meaning on Slurm; drop it");
  protocol::ForeignRun run{plan.request.job, plan.request.wait, plan.wait_timeout};
  run.job.spec.reservation = options.inside.value_or("");
  run.job.spec.script = {.arguments = plan.command.arguments, .variables = plan.command.variables};
  return fail(
      Code::kInternal, "{}",
      launch::become_command({{plan.endpoint.back_end, "--run", protocol::encode_record(run)}})
          .second);
}

Result<int> run(RunOptions options) {
  if (const auto timeout =
          duration_flag("--wait-timeout", options.wait_timeout).value_or(std::nullopt))
    options.endpoint.deadline = os::monotonic_time() + std::max(*timeout, kShortestPatience);
  auto plan = make_plan(options);
  if (!plan) return pass_on(plan);
  if (!plan->endpoint.back_end.empty()) return hand_over(options, *plan);
  const auto inside = options.inside ? parse_one_job_id({*options.inside}) : 0;
  if (!inside) return pass_on(inside);
  plan->request.inside = *inside;
  if (options.inside && plan->request.wait) {
    if (auto started = await_reservation(options, *plan); !started) return pass_on(started);
  }
  auto link = DaemonLink::connect(plan->endpoint);
  if (!link) return pass_on(link);
  if (options.within_visible && plan->request.job.spec.gpus.count > 0) {
    auto uuids = visible_uuids(*link);
    if (!uuids) return pass_on(uuids);
    plan->request.job.spec.gpus.within = std::move(*uuids);
  }
  auto signals = launch::SignalInbox::open();
  if (!signals) return pass_on(signals);
  return ForegroundJob(std::move(*plan), std::move(*link), std::move(*signals)).supervise();
}

}  // namespace

int run_command(const Strings& arguments) {
  RunOptions options;
  const Syntax syntax{
      .command = "run",
      .synopsis = "[OPTIONS] -- COMMAND [ARGUMENT...]",
      .about =
          "Lease GPUs to a command, until it and all that it started have ended.\n\n"
          "The command finds them in CUDA_VISIBLE_DEVICES. In arguments and --env values, these\n"
          "are filled in: %{gpu.local}, %{gpu.index}, %{gpu.uuid}, %{gpu.minor}, %{gpu.pci},\n"
          "%{gpu.path}, %{gpu.count}, %{gpu.fraction}, %{gpu.docker}, %{job.docker}, %{job.id}\n"
          "and %{job.port}; %{gpu.uuid.0} is the first alone.\n\n"
          "Exit status: the command's; 2 bad usage or never possible; 75 busy, try again;\n"
          "124 time limit; 125 our own failure; 126 not executable; 127 not found.",
      .examples =
          "run --count 2 --wait -- python train.py --batch-size 8\n"
          "run --ids 0,1 -- python train.py\n"
          "run --memory 40 --time 90m --wait-timeout 10m -- python eval.py\n"
          "run --count 2 -- torchrun --nproc-per-node '%{gpu.count}' --master-port '%{job.port}' "
          "t.py",
      .options = options.endpoint.after(options.job.before({
          {"--wait", "", "Queue for the GPUs if they are busy", &options.wait},
          {"--wait-timeout", "DURATION",
           "Queue, but for no longer than this: 30s, 10m or 2 (hours)", &options.wait_timeout},
          {"--key", "TEXT", "Repeated with the same key, it keeps its place in the queue",
           &options.key},
          {"--in", "ID", "Take the GPUs from this reservation of yours", &options.inside},
          {"--within-visible", "", "Choose among the inherited CUDA_VISIBLE_DEVICES",
           &options.within_visible},
      })),
      .operands = &options.command,
      .takes_command = true};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto status = run(std::move(options));
  return status ? *status : report(status.error());
}

}  // namespace gl::cli
