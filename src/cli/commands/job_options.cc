#include "cli/commands/job_options.h"

#include "cli/commands/command_file.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/signal_names.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

using Text = std::string;

/// So that --ids can tell whether --count was given.
constexpr int kCountNotGiven = -1;

/// Stores a value that was read, or passes its error on.
template <typename Member, typename Value>
Result<> set(Member& member, const Result<Value>& value) {
  if (!value) return pass_on(value);
  member = *value;
  return {};
}

/// Stores a value that needs no reading.
template <typename Member>
Result<> copy(Member& member, const std::type_identity_t<Member>& value) {
  member = value;
  return {};
}

Result<Warning> parse_warning(const Text& text) {
  const Strings parts = split(text, "@");
  const auto signal = parts.size() == 2 ? os::signal_named(trim(parts[0])) : std::nullopt;
  if (!signal)
    return fail(Code::kUsage, "--warn {} is not a signal and a time; write it like USR1@5m",
                quoted_value(text));
  const auto before = duration_flag("--warn", parts[1]);
  if (!before) return pass_on(before);
  return Warning{*signal, before->value_or(Duration())};
}

Result<> read_ids(const Text& text, JobRequest& job) {
  GpuRequest& gpus = job.spec.gpus;
  gpus.ids = split(text, ", \t\r\n");
  if (gpus.ids.empty())
    return fail(Code::kUsage, "--ids {} names no GPU; write it like 0,1", quoted_value(text));
  if (gpus.count != kCountNotGiven && gpus.count != std::ssize(gpus.ids)) {
    return fail(Code::kUsage, "--count {} and --ids {} disagree; give only one of them", gpus.count,
                quoted_value(text));
  }
  return copy(gpus.count, static_cast<int>(gpus.ids.size()));
}

Result<> read_memory(const Text& text, JobRequest& job) {
  const auto size = parse_size(text);
  if (!size) return fail(Code::kUsage, "--memory {}", size.error().message);
  return copy(job.spec.gpus.memory, *size);
}

Result<> read_ram(const Text& text, JobRequest& job) {
  const auto size = parse_size(text);
  if (!size) return fail(Code::kUsage, "--ram {}", size.error().message);
  if (*size == 0)
    return fail(Code::kUsage, "--ram {} leaves no memory; give more, or leave the flag out",
                quoted_value(text));
  return copy(job.spec.host.ram, *size);
}

Result<> read_time(const Text& text, JobRequest& job) {
  const auto limit = duration_flag("--time", text);
  if (limit && *limit == Duration::zero()) {
    return fail(Code::kUsage, "--time {} leaves no time; give more, or leave the flag out",
                quoted_value(text));
  }
  return set(job.terms.time_limit, limit);
}

Result<> read_variables(const Strings& variables, JobRequest& job) {
  for (const std::string& variable : variables) {
    if (!variable.starts_with("CUDA_VISIBLE_DEVICES=")) continue;
    say("warning: --env CUDA_VISIBLE_DEVICES is ignored, as the lease sets it; choose with --ids");
  }
  return copy(job.spec.script.variables, variables);
}

Result<> read_leftovers(const Text& text, JobRequest& job) {
  if (const auto rule = from_name<Leftovers>(text)) return copy(job.spec.leftovers, *rule);
  return fail(Code::kUsage, "--leftovers {} is not a choice; use keep or stop", quoted_value(text));
}

Result<> read_output(Text path, JobRequest& job) {
  if (const auto home = os::environment_value("HOME"); home && path.starts_with("~/"))
    path.replace(0, 1, *home);
  return copy(job.spec.script.output, path);
}

Result<> read_array(const Text& text, JobRequest& job) {
  if (text.empty()) return fail(Code::kUsage, "--array is empty; write it like 0-99");
  return copy(job.spec.plan.array, text);
}

Result<> read_command_lines(const Text& file, JobRequest& job) {
  if (job.spec.script.shell)
    return fail(Code::kUsage, "--file has the commands, so leave out --command");
  auto lines = read_command_file(file);
  if (!lines) return pass_on(lines);
  job.spec.plan.file = file == "-" ? "standard input" : file;
  job.spec.plan.commands = std::move(*lines);
  job.spec.script.shell = true;
  return copy(job.spec.script.arguments, {job.spec.plan.commands.front()});
}

Result<> read_begin(const Text& text, JobRequest& job) {
  return set(job.spec.conditions.begin_at, parse_future_time(text, os::wall_time()));
}

// An empty --in, as from a booking that was refused, must not mean "anywhere".
Result<> read_reservation(const Text& text, JobRequest& job) {
  if (trim(text).empty()) return fail(Code::kUsage, "--in is empty; give a reservation's id");
  return copy(job.spec.reservation, Text(trim(text)));
}

// An empty --after, as from a variable that was never set, must not mean "at once".
Result<std::vector<JobId>> parse_dependencies(const Strings& texts) {
  return parse_job_ids(texts, texts.size());
}

}  // namespace

template <typename Given>
void JobOptions::add(const char* names, const char* value, const char* help, Reader<Given> reader) {
  using Stored = std::conditional_t<std::is_same_v<Given, Text>, OptionalText, Given>;
  entries_.push_back(
      {{names, value, help}, Stored(), [reader](const Entry& entry, JobRequest& job) {
         const auto& given = std::get<Stored>(entry.given);
         if (given == Stored()) return Result<>();
         if constexpr (std::is_same_v<Given, Text>) {
           return reader(given.value_or(""), job);
         } else {
           return reader(given, job);
         }
       }});
}

JobOptions::JobOptions(Scope scope, bool has_script) {
  add_gpu_options();
  if (scope == Scope::kReserve)
    add<Text>("--begin", "TIME", "Book them from then, for --time: \"thursday 9:00\", 22:00 or +2h",
              read_begin);
  if (scope >= Scope::kRun) add_command_options();
  if (scope == Scope::kSubmit)
    add<Text>("--in", "ID", "Take the GPUs from this reservation of yours, once it has them",
              read_reservation);
  if (scope == Scope::kSubmit && has_script) add_submit_options();
}

void JobOptions::add_gpu_options() {
  add<Text>("--count,--gpus,--num,-g", "N", "How many GPUs (default 1); run and submit take 0",
            [](auto& text, auto& job) {
              return set(job.spec.gpus.count, number_flag("--count", text, 0, 1));
            });
  add<Text>("--ids", "LIST", "Exactly these: indices, UUIDs or PCI addresses", read_ids);
  add<Text>("--memory", "SIZE", "Needed on each GPU: 40 (GB), 40GiB, 512M", read_memory);
  add<bool>("--share", "", "Book only --memory, beside other sharing jobs",
            [](bool given, auto& job) { return copy(job.spec.gpus.share, given); });
  add<Text>("--model", "NAME", "Only GPUs with this in their name: H200",
            [](auto& text, auto& job) { return copy(job.spec.gpus.model, text); });
  add<Text>("--mig", "PROFILE", "One MIG slice in place of a whole GPU: 1g.10gb",
            [](auto& text, auto& job) { return copy(job.spec.gpus.mig, text); });
  add<Text>("--nodes", "N", "On Slurm: one task on each of N nodes, with --count GPUs each",
            [](auto& text, auto& job) {
              return set(job.spec.gpus.nodes, number_flag("--nodes", text, 1, 1));
            });
  add<Text>("--time,-t", "DURATION", "Time limit: 12 (hours), 90m, 1h30m, 2d, 01:30:00", read_time);
  add<Text>("--name", "TEXT", "A label for status; it may hold a task's placeholders",
            [](auto& text, auto& job) { return copy(job.spec.name, text); });
  add<Text>("--priority", "N", "Before your own jobs of lower priority (default 0)",
            [](auto& text, auto& job) { return set(job.terms.priority, parse_priority(text)); });
  add<Text>("--agent", "NAME", "Which of your agents asks (or GPU_LEASE_AGENT)",
            [](auto& text, auto& job) { return copy(job.spec.agent, text); });
}

void JobOptions::add_command_options() {
  add<Text>("--cpus", "N", "Book this many processors, and keep to them",
            [](auto& text, auto& job) {
              return set(job.spec.host.cpus, number_flag("--cpus", text, 1, 0));
            });
  add<Text>("--ram", "SIZE", "Book this much host memory, and use no more: 64 (GB), 512M",
            read_ram);
  add<Text>("--warn", "SIGNAL@TIME", "Send a signal that long before the limit: USR1@5m",
            [](auto& text, auto& job) { return set(job.spec.warning, parse_warning(text)); });
  add<Text>(
      "--grace", "DURATION", "Time from the stop signal to SIGKILL, like 2m",
      [](auto& text, auto& job) { return set(job.spec.grace, duration_flag("--grace", text)); });
  add<Strings>("--env", "NAME=VALUE", "A variable for the job; placeholders are filled",
               read_variables);
  add<Text>("--leftovers", "keep|stop", "What to do with processes that outlive the command",
            read_leftovers);
}

void JobOptions::add_submit_options() {
  add<Text>("--command,-c", "LINE", "A line for bash, in place of a command after --",
            [](auto& line, auto& job) {
              job.spec.script.shell = true;
              return copy(job.spec.script.arguments, {line});
            });
  add<Text>("--output", "FILE", "Write output and errors there, in place of the logs", read_output);
  add<Text>("--email", "ADDRESS", "Send mail when it ends or nears its limit",
            [](auto& text, auto& job) { return copy(job.spec.email, Text(trim(text))); });
  add<bool>("--interactive", "", "Give it a terminal, as a bare shell or REPL gets unasked",
            [](bool given, auto& job) { return copy(job.spec.script.interactive, given); });
  add<Text>("--array", "LIST", "A task for each index: 0-99, 1,3,5 or 0-90:10", read_array);
  add<Strings>("--param", "NAME=A,B", "A task for each value; several give every combination",
               [](auto& texts, auto& job) { return copy(job.spec.plan.params, texts); });
  add<Text>("--separator", "CHARACTER", "Between the values of --param, if they hold commas: ';'",
            [](auto& text, auto& job) { return copy(job.spec.plan.separator, text); });
  add<Text>("--file", "FILE", "A task for each line of the file, or with - of standard input",
            read_command_lines);
  add<Text>("--max-parallel", "N", "At most this many tasks at once", [](auto& text, auto& job) {
    return set(job.spec.plan.max_parallel, number_flag("--max-parallel", text, 1, 0));
  });
  add<Strings>("--after", "ID,...", "Start when these have succeeded; cancel if one has not",
               [](auto& texts, auto& job) {
                 return set(job.spec.conditions.after, parse_dependencies(texts));
               });
  add<Strings>("--after-any", "ID,...", "Start when these have ended, in any way",
               [](auto& texts, auto& job) {
                 return set(job.spec.conditions.after_any, parse_dependencies(texts));
               });
  add<Text>("--begin", "TIME", "Not before then: 22:00, \"friday 9:00\", 2027-01-31T22:00 or +2h",
            read_begin);
  add<bool>("--hold", "", "Not before it is released",
            [](bool given, auto& job) { return copy(job.terms.held, given); });
  add<Text>("--retries", "N", "Run it up to N more times if it fails or is lost",
            [](auto& text, auto& job) {
              return set(job.spec.retries, number_flag("--retries", text, 0, 0));
            });
  add<Text>("--requeue", "N", "At its time limit, queue it again, up to N times",
            [](auto& text, auto& job) {
              return set(job.spec.requeue, number_flag("--requeue", text, 0, 0));
            });
  add<bool>("--preemptible", "",
            "Use GPUs that would idle; give way to any other job, and run again",
            [](bool given, auto& job) { return copy(job.spec.preemptible, given); });
  add<Text>("--key", "TEXT", "Safe to repeat: the same key gives you the same job",
            [](auto& text, auto& job) { return copy(job.spec.key, text); });
}

std::vector<Option> JobOptions::before(const std::vector<Option>& own) {
  std::vector<Option> options;
  for (Entry& entry : entries_) {
    std::visit([&entry](auto& given) { entry.option.target = &given; }, entry.given);
    options.push_back(entry.option);
  }
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

Result<JobRequest> JobOptions::read() const {
  JobRequest job;
  job.spec.agent = os::own_agent();
  job.spec.gpus.count = kCountNotGiven;
  for (const Entry& entry : entries_) {
    if (auto done = entry.read(entry, job); !done) return pass_on(done);
  }
  if (job.spec.gpus.count == kCountNotGiven) job.spec.gpus.count = 1;
  return job;
}

std::vector<Option> ChangeOptions::before(const std::vector<Option>& own) {
  std::vector<Option> options{
      {"--count,--gpus,--num,-g", "N", "This many GPUs", &count_},
      {"--memory", "SIZE", "Needed on each GPU: 40 (GB), 40GiB, 512M", &memory_},
      {"--cpus", "N", "Book this many processors", &cpus_},
      {"--ram", "SIZE", "Book this much host memory: 64 (GB), 512M", &ram_},
      {"--time,-t", "DURATION", "Time limit: 12 (hours), 90m, 1h30m, 2d, 01:30:00", &time_},
      {"--max-parallel", "N", "At most this many tasks at once; 0 for no limit", &max_parallel_},
      {"--name", "TEXT", "A label for status", &name_}};
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

Result<RequestChange> ChangeOptions::read() const {
  RequestChange change{.name = name_};
  JobRequest read;
  Result<> done;
  if (count_) done = set(change.count, number_flag("--count", count_, 0, 0));
  if (done && cpus_) done = set(change.cpus, number_flag("--cpus", cpus_, 1, 0));
  if (done && max_parallel_)
    done = set(change.max_parallel, number_flag("--max-parallel", max_parallel_, 0, 0));
  if (done && memory_) done = read_memory(*memory_, read);
  if (done && ram_) done = read_ram(*ram_, read);
  if (done && time_) done = read_time(*time_, read);
  if (!done) return pass_on(done);
  if (memory_) change.memory = read.spec.gpus.memory;
  if (ram_) change.ram = read.spec.host.ram;
  change.time_limit = read.terms.time_limit;
  return change;
}

Result<int> parse_priority(const std::string& text) {
  const std::string_view digits = trim(text);
  if (const auto number = to_integer<int>(digits.substr(digits.starts_with('+') ? 1 : 0)))
    return *number;
  return fail(Code::kUsage, "the priority {} is not a whole number; write it like 10 or -1",
              quoted_value(text));
}

}  // namespace gl::cli
