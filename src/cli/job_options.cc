#include "cli/job_options.h"

namespace gl::cli {

std::vector<Option> JobOptions::before(const std::vector<Option>& own) {
  std::vector<Option> options{
      {"--count,--gpus,--num", "N", "How many GPUs (default 1)", &count},
      {"--ids", "LIST", "Exactly these: indices, UUIDs or PCI addresses", &ids},
      {"--memory", "SIZE", "Needed on each GPU: 40 (GB), 40GiB, 512M", &memory},
      {"--time", "DURATION", "Time limit: 12 (hours), 90m, 1h30m, 2d, 01:30:00", &time},
      {"--env", "NAME=VALUE", "A variable for the job; placeholders are filled", &variables},
      {"--name", "TEXT", "A label for status", &name},
      {"--leftovers", "keep|stop", "What to do with processes that outlive the command",
       &leftovers},
  };
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

Result<Request> JobOptions::request() const {
  Request request;
  if (count) {
    const auto number = to_integer<int>(trim(*count));
    if (!number || *number < 1) {
      return fail(Code::kUsage,
                  "--count {} is not a number of GPUs; give a whole number, 1 or more",
                  number ? *count : quoted_value(*count));
    }
    request.count = *number;
  }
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

Result<std::optional<Duration>> JobOptions::time_limit() const {
  auto limit = duration_flag("--time", time);
  if (limit && *limit == Duration::zero()) {
    return fail(Code::kUsage, "--time {} leaves no time; give more, or leave the flag out",
                quoted_value(time.value_or("")));
  }
  return limit;
}

Result<Leftovers> JobOptions::leftovers_rule() const {
  if (const auto rule = from_name<Leftovers>(leftovers.value_or("auto"))) return *rule;
  return fail(Code::kUsage, "--leftovers {} is not a choice; use keep or stop",
              quoted_value(leftovers.value_or("")));
}

Result<std::optional<Duration>> duration_flag(std::string_view flag, const OptionalText& text) {
  if (!text) return std::optional<Duration>();
  const auto duration = parse_duration(*text);
  if (!duration) return fail(Code::kUsage, "{} {}", flag, duration.error().message);
  return std::optional(*duration);
}

}  // namespace gl::cli
