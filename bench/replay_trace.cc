// Replays a trace of jobs through the scheduler, on 8 GPUs. docs/developers/performance.md has the
// format.

#include <charconv>
#include <cmath>
#include <fstream>

#include "model.h"
#include "term/options.h"
#include "term/output.h"

namespace gl::bench {
namespace {

constexpr int kGpus = 8;
constexpr Duration kDefaultLimit = std::chrono::hours(24);

Duration seconds(double count) { return Duration(std::llround(count * 1000)); }

std::optional<double> to_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || !(value >= 0 && value < 1e12))
    return std::nullopt;
  return value;
}

Result<std::vector<ModelJob>> read_trace(const std::string& path, bool share, bool no_time) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line))
    return fail(Code::kUsage, "cannot read a line from {}; name a trace", path);
  const Strings columns = split(line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0), ", \r");
  Strings wanted{"submit_s", "gpus", "memory_fraction", "run_s"};
  if (!no_time) wanted.emplace_back("limit_s");
  if (no_time && std::count(columns.begin(), columns.end(), "preemptible") > 0)
    wanted.emplace_back("preemptible");
  std::vector<ModelJob> jobs;
  for (int number = 2; std::getline(file, line); ++number) {
    const Strings cells = split(line, ", \r");
    if (cells.empty()) continue;
    std::map<std::string, double> row;
    for (const std::string& name : wanted) {
      const size_t column = std::find(columns.begin(), columns.end(), name) - columns.begin();
      const auto value =
          column < std::min(cells.size(), columns.size()) ? to_number(cells[column]) : std::nullopt;
      if (!value)
        return fail(Code::kUsage, "{}, line {}: {} is missing or is not a number", path, number,
                    name);
      row[name] = *value;
    }
    if (row["gpus"] < 1 || row["gpus"] > kGpus || row["memory_fraction"] > 1)
      return fail(Code::kUsage, "{}, line {}: the job does not fit on {} GPUs", path, number,
                  kGpus);
    const auto memory = std::max<Bytes>(std::llround(row["memory_fraction"] * Model::kGpuSize), 1);
    jobs.push_back({.request = {.count = static_cast<int>(row["gpus"]),
                                .memory = memory,
                                .share = share && memory < Model::kGpuSize},
                    .limit = row["limit_s"] > 0 ? seconds(row["limit_s"]) : kNever,
                    .run = seconds(row["run_s"]),
                    .has_default_limit = no_time,
                    .preemptible = row["preemptible"] > 0,
                    .submitted = seconds(row["submit_s"])});
    if (no_time) jobs.back().limit = std::max(kDefaultLimit, jobs.back().run);
  }
  std::stable_sort(jobs.begin(), jobs.end(),
                   [](const auto& a, const auto& b) { return a.submitted < b.submitted; });
  return jobs;
}

struct Waits {
  size_t jobs = 0;
  double sum = 0;
  double most = 0;

  void add(Duration wait) {
    const double hours = std::chrono::duration<double, std::ratio<3600>>(wait).count();
    ++jobs;
    sum += hours;
    most = std::max(most, hours);
  }
  [[nodiscard]] double mean() const { return sum / static_cast<double>(std::max<size_t>(jobs, 1)); }
};

std::string replay(const std::vector<ModelJob>& trace, const Policy& policy, bool json) {
  Model model(Model::plain_gpus(kGpus), policy);
  for (const ModelJob& job : trace) {
    if (job.submitted > model.now) model.run_until(job.submitted);
    model.submit(job);
  }
  model.run_until(kNever);

  Waits all;
  Waits wide;
  Waits ordinary;
  size_t finished = 0;
  int preemptions = 0;
  for (const auto& [id, job] : model.jobs) {
    all.add(job.wait());
    if (job.request.count >= 4) wide.add(job.wait());
    if (!job.preemptible) ordinary.add(job.wait());
    finished += job.ended ? 1 : 0;
    preemptions += job.preemptions;
  }
  if (json) {
    return formatted(R"({{"jobs": {}, "mean_wait_h": {:.6f}, "max_wait_h": {:.6f}, )"
                     R"("wide_mean_wait_h": {:.6f}, "ordinary_mean_wait_h": {:.6f}, )"
                     R"("finished": {}, "preemptions": {}}})"
                     "\n",
                     all.jobs, all.mean(), all.most, wide.mean(), ordinary.mean(), finished,
                     preemptions);
  }
  std::string text = formatted(
      "{} waited {:.2f} h on average and {:.2f} h at most; those of 4 or more GPUs {:.2f} h on "
      "average\n",
      counted(all.jobs, "job"), all.mean(), all.most, wide.mean());
  if (ordinary.jobs < all.jobs) {
    text += formatted("The {} that are not preemptible waited {:.2f} h on average, with {}\n",
                      ordinary.jobs, ordinary.mean(), counted(preemptions, "preemption"));
  }
  return text;
}

int run(const Strings& arguments) {
  cli::OptionalText order_name;
  bool share = false;
  bool no_time = false;
  bool strict = false;
  bool json = false;
  Strings files;
  const cli::Syntax syntax{
      .command = "replay-trace",
      .synopsis = "FILE [OPTIONS]",
      .about = "Replay a trace of jobs through the scheduler, on 8 GPUs, and print their waits.",
      .examples = "replay-trace philly.csv --order fair --json",
      .options = {{"--order", "fifo|fair", "The policy (default fifo)", &order_name},
                  {"--share", "", "Jobs book only their memory_fraction of a GPU", &share},
                  {"--no-time", "", "Jobs give no --time, and the preemptible ones are filler",
                   &no_time},
                  {"--strict", "", "As with policy.strict", &strict},
                  cli::json_option(json)},
      .operands = &files};
  if (const auto status = cli::parse_arguments(syntax, arguments)) return *status;
  const auto order = from_name<Order>(order_name.value_or("fifo"));
  if (!order || files.size() != 1)
    return cli::report({Code::kUsage, "give one trace, and --order fifo or fair"}, json);
  const auto trace = read_trace(files.front(), share, no_time);
  return trace ? cli::print(replay(*trace, {.order = *order, .strict = strict}, json))
               : cli::report(trace.error(), json);
}

}  // namespace
}  // namespace gl::bench

int main(int argc, char** argv) { return gl::bench::run(gl::Strings(argv + 1, argv + argc)); }
