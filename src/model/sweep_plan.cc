#include "model/sweep_plan.h"

#include <set>

namespace gl {
namespace {

Failure too_many() {
  return fail(Code::kUsage, "the sweep has more than {} tasks; split it", kMostTasks);
}

/// "0-99", "1,3,5-9", "0-90:10".
Result<std::vector<Task>> expand_array(const std::string& text) {
  const auto malformed = fail(
      Code::kUsage, "--array {} is not a list of indices; write it like 0-99, 1,3,5 or 0-90:10",
      quoted_value(text));
  if (text.find('%') != std::string::npos)
    return fail(Code::kUsage, "--array {} has a %; for Slurm's %N, use --max-parallel N",
                quoted_value(text));
  std::vector<Task> tasks;
  std::set<int64_t> seen;
  for (const std::string& piece : split(text, ",")) {
    const size_t colon = piece.find(':');
    const std::string range = piece.substr(0, colon);
    const size_t dash = range.find('-');
    const auto first = to_integer<int>(trim(range.substr(0, dash)));
    const auto last =
        dash == std::string::npos ? first : to_integer<int>(trim(range.substr(dash + 1)));
    const auto step =
        colon == std::string::npos ? 1 : to_integer<int>(trim(piece.substr(colon + 1)));
    if (!first || !last || !step || *last < *first || *step < 1) return malformed;
    for (int64_t index = *first; index <= *last; index += *step) {
      if (!seen.insert(index).second) {
        return fail(Code::kUsage, "--array {} has {} twice; list each index once",
                    quoted_value(text), index);
      }
      if (seen.size() > kMostTasks) return too_many();
      tasks.push_back({static_cast<int>(index)});
    }
  }
  if (tasks.empty()) return malformed;
  return tasks;
}

bool is_param_name(std::string_view name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !name.empty() && name.find_first_not_of(kAllowed) == std::string_view::npos;
}

Result<std::vector<Task>> tasks_before_params(const SweepPlan& plan) {
  if (plan.commands.empty())
    return plan.array.empty() ? std::vector<Task>(1) : expand_array(plan.array);
  if (!plan.array.empty() || !plan.params.empty())
    return fail(Code::kUsage, "--file has a line for each task; leave out --array and --param");
  if (plan.commands.size() > kMostTasks) return too_many();
  return std::vector<Task>(plan.commands.size());
}

}  // namespace

void take_command(const SweepPlan& plan, const Task& task, Spec& spec) {
  if (plan.commands.empty()) return;
  spec.script.shell = true;
  spec.script.arguments = {plan.commands.at(task.index.value_or(0))};
  spec.command = spec.script.arguments.front().substr(0, kLongestCommandText);
}

Result<std::vector<Task>> expand_sweep(const SweepPlan& plan) {
  constexpr size_t kLongestParams = 1024;
  if (!plan.separator.empty() && (plan.separator.size() > 1 || plan.params.empty())) {
    return fail(Code::kUsage,
                "--separator takes one ASCII character, to stand between the values of --param; "
                "write it like --separator ';' --param 'layers=[64,64];[128,128]'");
  }
  auto tasks = tasks_before_params(plan);
  if (!tasks) return tasks;
  std::set<std::string> names;
  for (const std::string& param : plan.params) {
    const size_t equals = param.find('=');
    const std::string name(trim(param.substr(0, equals)));
    const Strings values =
        split(trim(param.substr(equals + 1)), plan.separator.empty() ? "," : plan.separator);
    if (equals == std::string::npos || !is_param_name(name) || values.empty()) {
      return fail(Code::kUsage, "--param {} is not a name with values; write it like lr=0.001,0.01",
                  quoted_value(param));
    }
    if (!names.insert(name).second) {
      return fail(Code::kUsage, "--param {} is given twice; list all its values in one", name);
    }
    if (tasks->size() * values.size() > kMostTasks) return too_many();
    std::vector<Task> grown;
    for (const Task& task : *tasks) {
      for (const std::string& value : values) {
        grown.push_back(task);
        grown.back().params.push_back(formatted("{}={}", name, trim(value)));
        if (join(grown.back().params, "").size() > kLongestParams) {
          return fail(Code::kUsage,
                      "a task's parameters may have {} bytes; put long values in files",
                      kLongestParams);
        }
      }
    }
    *tasks = std::move(grown);
  }
  for (size_t i = 0; plan.array.empty() && i < tasks->size(); ++i)
    (*tasks)[i].index = static_cast<int>(i);
  return tasks;
}

}  // namespace gl
