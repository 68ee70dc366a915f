#include "cli/commands/job_options.h"

#include <csignal>

#include "os/process.h"
#include "os/signal_names.h"
#include "term/output.h"

namespace gl::cli {
namespace {

std::optional<int> signal_named(std::string_view text) {
  if (const auto number = to_integer<int>(text); number > 0) return number;
  const std::string name = lower(text);
  for (int number = 1; number < SIGRTMIN; ++number) {
    const auto known = os::signal_name(number);
    if (known && (name == lower(*known) || name == "sig" + lower(*known))) return number;
  }
  return std::nullopt;
}

Result<Warning> parse_warning(const OptionalText& text) {
  if (!text) return Warning{};
  const Strings parts = split(*text, "@");
  const auto signal = parts.size() == 2 ? signal_named(trim(parts[0])) : std::nullopt;
  if (!signal)
    return fail(Code::kUsage, "--warn {} is not a signal and a time; write it like USR1@5m",
                quoted_value(*text));
  const auto before = duration_flag("--warn", parts[1]);
  if (!before) return pass_on(before);
  return Warning{*signal, before->value_or(Duration())};
}

}  // namespace

Result<int> parse_priority(const std::string& text) {
  const std::string_view digits = trim(text);
  if (const auto number = to_integer<int>(digits.substr(digits.starts_with('+') ? 1 : 0)))
    return *number;
  return fail(Code::kUsage, "the priority {} is not a whole number; write it like 10 or -1",
              quoted_value(text));
}

std::vector<Option> GpuOptions::before(const std::vector<Option>& own) {
  std::vector<Option> options{
      {"--count,--gpus,--num", "N", "How many GPUs (default 1)", &count},
      {"--ids", "LIST", "Exactly these: indices, UUIDs or PCI addresses", &ids},
      {"--memory", "SIZE", "Needed on each GPU: 40 (GB), 40GiB, 512M", &memory},
      {"--share", "", "Book only --memory, beside other sharing jobs", &share},
      {"--model", "NAME", "Only GPUs with this in their name: H200", &model},
      {"--mig", "PROFILE", "One MIG slice in place of a whole GPU: 1g.10gb", &mig},
      {"--nodes", "N", "On Slurm: one task on each of N nodes, with --count GPUs each", &nodes},
      {"--time", "DURATION", "Time limit: 12 (hours), 90m, 1h30m, 2d, 01:30:00", &time},
      {"--name", "TEXT", "A label for status", &name},
      {"--priority", "N", "Before your own jobs of lower priority (default 0)", &priority},
      {"--agent", "NAME", "Which of your agents asks (or GPU_LEASE_AGENT)", &agent},
  };
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

std::vector<Option> JobOptions::before(const std::vector<Option>& own) {
  std::vector<Option> options = gpus.before({
      {"--warn", "SIGNAL@TIME", "Send a signal that long before the limit: USR1@5m", &warn},
      {"--env", "NAME=VALUE", "A variable for the job; placeholders are filled", &variables},
      {"--leftovers", "keep|stop", "What to do with processes that outlive the command",
       &leftovers},
  });
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

Result<GpuRequest> GpuOptions::request() const {
  GpuRequest request{.share = share, .mig = mig.value_or(""), .model = model.value_or("")};
  const auto number = number_flag("--count", count, 1, 1);
  if (!number) return pass_on(number);
  request.count = *number;
  const auto node_count = number_flag("--nodes", nodes, 1, 1);
  if (!node_count) return pass_on(node_count);
  request.nodes = *node_count;
  if (ids) {
    request.ids = split(*ids, ", \t\r\n");
    if (request.ids.empty()) {
      return fail(Code::kUsage, "--ids {} names no GPU; write it like 0,1", quoted_value(*ids));
    }
    if (count && request.count != std::ssize(request.ids)) {
      return fail(Code::kUsage, "--count {} and --ids {} disagree; give only one of them",
                  request.count, quoted_value(*ids));
    }
    request.count = static_cast<int>(request.ids.size());
  }
  if (memory) {
    const auto size = parse_size(*memory);
    if (!size) return fail(Code::kUsage, "--memory {}", size.error().message);
    request.memory = *size;
  }
  return request;
}

Result<std::tuple<GpuRequest, std::optional<Duration>, std::string, int>> GpuOptions::read() const {
  const auto gpus = request();
  if (!gpus) return pass_on(gpus);
  const auto limit = duration_flag("--time", time);
  if (!limit) return pass_on(limit);
  if (*limit == Duration::zero()) {
    return fail(Code::kUsage, "--time {} leaves no time; give more, or leave the flag out",
                quoted_value(time.value_or("")));
  }
  const auto rank = priority ? parse_priority(*priority) : 0;
  if (!rank) return pass_on(rank);
  const std::string asker = agent ? *agent : os::environment_value("GPU_LEASE_AGENT").value_or("");
  return std::tuple(*gpus, *limit, asker, *rank);
}

Result<std::pair<Leftovers, Warning>> JobOptions::read() const {
  const auto rule = from_name<Leftovers>(leftovers.value_or("auto"));
  if (!rule)
    return fail(Code::kUsage, "--leftovers {} is not a choice; use keep or stop",
                quoted_value(leftovers.value_or("")));
  const auto warning = parse_warning(warn);
  if (!warning) return pass_on(warning);
  for (const std::string& variable : variables) {
    if (!variable.starts_with("CUDA_VISIBLE_DEVICES=")) continue;
    say("warning: --env CUDA_VISIBLE_DEVICES is ignored, as the lease sets it; choose with --ids");
  }
  return std::pair(*rule, *warning);
}

}  // namespace gl::cli
