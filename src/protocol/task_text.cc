#include "protocol/task_text.h"

#include <algorithm>
#include <map>

namespace gl::protocol {
namespace {

std::optional<std::string> placeholder_value(std::string_view name, JobId id, const Task& task) {
  if (name == "job.id") return std::to_string(id);
  if (name == "task.index" && task.index) return std::to_string(*task.index);
  if (!name.starts_with("param.")) return std::nullopt;
  return assigned_value(task.params, name.substr(name.find('.') + 1));
}

/// An exception's line says more than what a launcher or an exit handler prints after it.
std::string telling_line(std::string_view stderr_tail) {
  Strings lines = last_lines(stderr_tail, SIZE_MAX);
  // An earlier attempt's errors are not this one's.
  const auto begun = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return line.starts_with("gpu-lease: attempt ");
  });
  lines.erase(lines.begin(), begun.base());
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("gpu-lease: "); });
  const auto error = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return line.find("Error: ") != std::string::npos && !line.ends_with("Error: ");
  });
  if (lines.empty()) return "";
  return std::string(trim(error != lines.rend() ? *error : lines.back()).substr(0, 500));
}

}  // namespace

std::string with_task_filled(std::string_view text, JobId id, const Task& task) {
  std::string filled;
  for (size_t open = 0; (open = text.find("%{")) != std::string_view::npos;) {
    const size_t close = text.find('}', open);
    // Nobody is shown more, and long values in many places would fill it to gigabytes.
    if (close == std::string_view::npos || filled.size() > kLongestCommandText) break;
    const bool is_literal = open > 0 && text[open - 1] == '%';
    const auto value = is_literal
                           ? std::nullopt
                           : placeholder_value(text.substr(open + 2, close - open - 2), id, task);
    filled.append(text.substr(0, open)).append(value.value_or("%{"));
    text.remove_prefix(value ? close + 1 : open + 2);
  }
  return filled.append(text);
}

std::string filled_command(const Spec& spec, JobId id, const Task& task) {
  if (spec.command.find("%{") == std::string::npos) return "";
  // Each word is filled before it is quoted, as a placeholder needs quotes and few values do.
  const bool by_words = !spec.script.shell && !spec.script.arguments.empty() &&
                        spec.command.size() < kLongestCommandText;
  Strings words = by_words ? spec.script.arguments : Strings{spec.command};
  for (std::string& word : words) word = with_task_filled(word, id, task);
  const std::string filled = by_words ? shell_words(words) : words.front();
  return filled == spec.command ? "" : filled.substr(0, kLongestCommandText);
}

std::string progress_text(const JobView& sweep) {
  if (!sweep.tasks || !sweep.progress.ended) return "";
  const int ended = *sweep.progress.ended;
  const int succeeded = sweep.progress.succeeded.value_or(0);
  const int running = sweep.progress.running.value_or(0);
  Strings parts;
  for (const auto& [count, how] : {std::pair{succeeded, "succeeded"},
                                   {ended - succeeded, "failed"},
                                   {running, "running"},
                                   {*sweep.tasks - ended - running, "queued"}}) {
    if (count > 0) parts.push_back(formatted("{} {}", count, how));
  }
  return join(parts, ", ");
}

Strings last_lines(std::string_view tail, size_t most) {
  Strings lines;
  for (const std::string& line : split(tail, "\n")) {
    // A progress bar writes over itself.
    if (const Strings versions = split(line, "\r"); !versions.empty())
      lines.push_back(versions.back());
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(most, lines.size())));
  return lines;
}

FailedTask failed_task(const JobView& task, std::string_view stderr_tail) {
  std::string label = join(task.task.params, " ");
  if (label.empty()) label = task.shown_command();
  return {task.id,
          task.task,
          label,
          task.state,
          task.exit_code,
          task.reason,
          task.state == JobState::kFailed ? telling_line(stderr_tail) : ""};
}

Strings failed_tasks_lines(std::span<const FailedTask> tasks) {
  // "NaN at step 12" and "NaN at step 80" are one kind of failure.
  std::map<std::string, size_t> positions;
  std::vector<std::vector<const FailedTask*>> groups;
  for (const FailedTask& task : tasks) {
    std::string kind = task.last_error;
    std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
    const auto [position, is_new] = positions.try_emplace(task.reason + "\n" + kind, groups.size());
    if (is_new) groups.emplace_back();
    groups[position->second].push_back(&task);
  }
  Strings lines;
  for (const auto& group : groups) {
    const FailedTask& first = *group.front();
    lines.push_back(
        formatted("{} {}: {}", counted(group.size(), "task"),
                  first.state == JobState::kTimedOut ? "timed out" : name_of(first.state),
                  printable(first.reason)));
    const bool differ = std::any_of(group.begin(), group.end(), [&](const FailedTask* task) {
      return task->last_error != first.last_error;
    });
    if (!first.last_error.empty())
      lines.push_back(
          formatted("  > {}{}", printable(first.last_error), differ ? " (numbers vary)" : ""));
    for (const FailedTask* task : group) {
      lines.push_back(formatted("  job {} (#{})  {}", task->id, task->task.index.value_or(0),
                                shorten(printable(task->label), 300)));
    }
  }
  return lines;
}

}  // namespace gl::protocol
