#pragma once

#include <vector>

#include "base/error.h"
#include "model/sweep.h"

namespace gl {

constexpr size_t kMostTasks = 10'000;

/// Every combination of the array's indices and the parameters' values, the last parameter
/// changing fastest. With no array, the tasks are numbered from 0. Stored sweeps are expanded
/// again at each start of the daemon, so a plan must give the same tasks in every release.
Result<std::vector<Task>> expand_sweep(const SweepPlan& plan);

/// The spec with the task's own line as its command, if the plan has a line for each task.
void take_command(const SweepPlan& plan, const Task& task, Spec& spec);

}  // namespace gl
