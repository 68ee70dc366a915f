#include "targets.h"

#include "cli/commands/command_file.h"
#include "cluster/claims.h"
#include "cluster/grid_engine.h"
#include "daemon/runtime/config_file.h"
#include "launch/command.h"
#include "launch/file_pattern.h"
#include "launch/memory_notes.h"
#include "launch/placeholders.h"
#include "launch/shell_line.h"
#include "launch/visibility.h"
#include "lookalike/allocation.h"
#include "lookalike/columns.h"
#include "lookalike/job_list.h"
#include "lookalike/job_variables.h"
#include "lookalike/script.h"
#include "lookalike/values.h"
#include "model/gpu_ids.h"
#include "model/sweep_plan.h"
#include "os/files.h"
#include "protocol/codec.h"
#include "protocol/search_words.h"
#include "protocol/task_text.h"
#include "protocol/view_text.h"
#include "slurm/tag.h"
#include "term/options.h"
#include "term/times.h"
#include "top/log_text.h"

namespace gl::fuzz {
namespace {

void require(bool is_so, const char* what) {
  if (is_so) return;
  os::write_all(STDERR_FILENO, formatted("it is not so that {}\n", what));
  std::abort();
}

const std::vector<GpuNames>& gpus() {
  static const std::vector<GpuNames> two{
      {0, "GPU-5f1c0a52-0000", 1, "0000:17:00.0", "/dev/nvidia1"},
      {1, "GPU-5f2d-0001", 0, "0000:8f:00.0", "/dev/nvidia0"}};
  return two;
}

void feed_protocol(std::string_view line) {
  const auto request = protocol::decode_request(line);
  if (request) {
    const std::string written = protocol::encode_request(*request);
    const auto again = protocol::decode_request(written);
    require(written.find('\n') == written.size() - 1, "a request is one line");
    require(again && protocol::encode_request(*again) == written,
            "a request reads as it was written");
  } else {
    const auto error = protocol::decode_event(protocol::encode_error(request.error()));
    require(!error && error.error().code == request.error().code, "a refusal can be read");
  }
  if (const auto event = protocol::decode_event(line).value_or(std::nullopt))
    require(protocol::decode_event(protocol::encode_event(*event)).has_value(),
            "an event reads as it was written");
  if (const auto job = protocol::decode_reply<protocol::JobView>(line))
    protocol::status_row(*job, {});
  (void)protocol::decode_reply<protocol::Overview>(line);
}

void feed_units(std::string_view text) {
  if (const auto size = parse_size(text))
    require(parse_size(formatted("{}b", *size)) == *size, "a size reads as it is written");
  if (const auto duration = parse_duration(text)) {
    const auto shown = parse_duration(format_duration(*duration));
    require(*duration >= Duration::zero() && *duration <= kLongestDuration,
            "a duration is in range");
    require(shown && *shown <= *duration && *shown >= *duration / 2, "a duration is shown truly");
  }
  constexpr Duration kNow = std::chrono::seconds(1'800'000'000);
  if (const auto moment = cli::parse_future_time(text, kNow))
    require(*moment >= kNow - std::chrono::minutes(1), "a time to begin is not in the past");
  (void)cli::parse_past_time(text, kNow);
}

void feed_lists(std::string_view text) {
  if (const auto found = find_gpu(text, gpus()))
    require(*found < gpus().size(), "a GPU that is found exists");
  if (const auto address = normal_pci_address(text))
    require(normal_pci_address(*address) == address, "a normal address stays as it is");
  if (const auto ids = cli::parse_job_ids({std::string(text)}))
    require(cli::parse_job_ids({comma_list(*ids)}) == *ids, "job ids read as they are written");
  const std::string cores = format_cores(parse_cores(text));
  require(format_cores(parse_cores(cores)) == cores, "processors read as they are written");
  (void)launch::uuids_in_mask(text, gpus(), {0, 1});
  const Strings lines = split(text, "\n");
  if (lines.empty()) return;
  if (const auto tasks = expand_sweep({lines.front(), Strings(lines.begin() + 1, lines.end())}))
    require(!tasks->empty() && tasks->size() <= kMostTasks, "a sweep's size is in range");
}

void feed_placeholders(std::string_view text) {
  const launch::Placement placement{7, 20000, gpus(), false, Task{3, {"x=$(a) 'b\"\n"}}};
  const auto filled = launch::fill_placeholders(text, placement);
  require(filled.has_value() == launch::check_placeholders(text, 2, placement.task).has_value(),
          "what passes the check can be filled");
  if (text.find("%{") == std::string_view::npos)
    require(filled && *filled == text, "other text is left alone");
  Strings variables;
  const auto line = launch::fill_placeholders(text, placement, &variables);
  require(!line || line->find("$(a) 'b") == std::string::npos ||
              text.find("$(a") != std::string_view::npos ||
              text.find("a) 'b") != std::string_view::npos,
          "a value does not become shell text");
  (void)protocol::with_task_filled(text, 7, {3, {"x=1"}});
  (void)launch::bash_arguments(std::string(text));
  launch::needs_terminal({.arguments = {std::string(text)}, .shell = true});
  const std::string shown = printable(text);
  require(printable(shown) == shown && display_width(shorten(shown, 20)) <= 20,
          "text is shown as text, within its room");
}

/// The input is an environment, a variable on each line.
void feed_schedulers(std::string_view input) {
  const std::string text(input);
  cluster::Variables variables;
  for (const std::string& line : split(text, "\n"))
    variables[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
  for (const bool amd : {false, true}) {
    for (const cluster::Claim& claim : cluster::read_claims(variables, amd)) {
      for (const std::string& entry : claim.entries) (void)find_gpu(entry, gpus());
    }
  }
  if (const auto amount = cluster::amount_requested("gpu", text, text, 4))
    require(*amount >= 0, "no job asks for fewer than no GPUs");
  require(slurm::unescape(slurm::escape(text)) == text, "Slurm gives text back as it was");
  (void)slurm::Tag::decode(text);
}

/// The input is a batch script. Each of its lines is also read as any of Slurm's values.
void feed_batch(std::string_view input) {
  using namespace lookalike;
  const auto script = clean_script(std::string(input), "it");
  const auto given = script ? read_directives(*script, sbatch_command().syntax) : pass_on(script);
  if (const auto shape = given ? read_shape(*given) : pass_on(given)) {
    require(shape->tasks > 0 && shape->cpus > 0 && shape->gpus.value_or(0) >= 0, "a shape is real");
    const auto job = read_allocation(*given, *shape, "it");
    require(!job || launch::check_template({{}, job->spec.script.variables}, 0).has_value(),
            "no text becomes a placeholder");
  }
  for (const std::string& line : split(input, "\n")) {
    if (const auto limit = parse_time_limit(line))
      require(parse_time_limit(long_clock(*limit)) == limit, "a limit reads as it is written");
    require(launch::fill_placeholders(as_literal(line), {}) == line, "literal text stays so");
    require(display_width(fit_cell(line, 9, true, "+")) == 9, "a cell has its width");
    (void)parse_moment(line, std::chrono::seconds(1'800'000'000), true);
    for (const char* flag : {"format", "Format"}) {
      Given format;
      format.add(flag, line);
      if (const auto layout = Layout::read(format, "", {{'j', "name", "NAME"}}))
        (void)layout->line([](size_t /*field*/) { return "na\xc3\xafve"; });
    }
    (void)parse_memory(line);
    (void)expand_hosts(line);
    (void)parse_job_names({line});
    (void)launch::fill_file_pattern(line, {});
  }
}

/// The input is the file of `submit --file`.
void feed_commands(std::string_view input) {
  for (const std::string& command : cli::parse_command_file(input).value_or(Strings())) {
    require(command.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos,
            "a command is one line of text");
  }
}

void feed_config(std::string_view input) {
  // On some letters outside a string, toml++ 3.3 passes through code that it marks as unreachable,
  // which UBSan reports. An end-to-end test checks that the built daemon names such a mistake.
  if (!is_plain_ascii(input)) return;
  const auto config = daemon::parse_config(input, "it.toml");
  require(config || config.error().message.find("it.toml") != std::string::npos,
          "a refusal names the file");
  if (config) require(config->bookable({8, kMiB}).cpus > 0, "a processor is left for jobs");
}

/// The input is what a job has printed.
void feed_output(std::string_view output) {
  require(protocol::last_lines(output, 3).size() <= 3, "a tail has no more lines than asked for");
  for (const std::string& line : top::log_lines(output, 20))
    require(printable(line) == line, "output is shown as text");
  (void)launch::memory_note(output, 1, false);
}

void feed_search(std::string_view text) {
  const auto words = protocol::SearchWords::parse(text);
  const Task task{3, {"x=1"}};
  if (words && text.find("%{") == std::string_view::npos && text.size() < kLongestCommandText) {
    const bool is_found = words->match({.id = 7, .name = text, .task = task});
    require(is_found || text.find_first_of("0123456789") != std::string_view::npos,
            "a job is found by its own name, unless that reads as another id");
  }
}

}  // namespace

std::span<const Target> targets() {
  static constexpr auto kTargets = std::to_array<Target>({{"protocol", feed_protocol},
                                                          {"batch", feed_batch},
                                                          {"commands", feed_commands},
                                                          {"config", feed_config},
                                                          {"output", feed_output},
                                                          {"search", feed_search},
                                                          {"units", feed_units},
                                                          {"lists", feed_lists},
                                                          {"placeholders", feed_placeholders},
                                                          {"schedulers", feed_schedulers}});
  return kTargets;
}

}  // namespace gl::fuzz
