// How a sweep and its tasks read, in `status`, in `show` and in mail.
#pragma once

#include <span>

#include "protocol/views.h"

namespace gl::protocol {

/// The text with `%{job.id}`, `%{task.index}` and the task's `%{param.…}` filled, for display.
/// All else stays as it was written, as does what follows the first `kLongestCommandText` bytes.
std::string with_task_filled(std::string_view text, JobId id, const Task& task);
/// The same for a job's command; empty if that changes nothing.
std::string filled_command(const Spec& spec, JobId id, const Task& task);

/// "20 succeeded, 3 failed, 4 running, 33 queued"; empty if that is not known.
std::string progress_text(const JobView& sweep);

/// How much of the end of a log is read to say why a job failed.
constexpr size_t kErrorTailSize = 8192;

/// The last lines of a log's end, as a terminal would have left them.
Strings last_lines(std::string_view tail, size_t most);

/// `stderr_tail` is the end of the task's errors, or empty.
FailedTask failed_task(const JobView& task, std::string_view stderr_tail);

/// The tasks, in groups that ended for the same reason.
Strings failed_tasks_lines(std::span<const FailedTask> tasks);

}  // namespace gl::protocol
