#pragma once

#include <string>

#include "model/job.h"
#include "store/sqlite.h"

namespace gl::store {

/// A statement that stores a whole job, for `bind_job`.
std::string save_job_sql();
void bind_job(Statement& statement, const Job& job);

/// A query for whole jobs, for `read_job`.
std::string select_jobs_sql(std::string_view condition);
/// A task shares the spec of `previous`, if that is of the same sweep.
Result<Job> read_job(const Statement& row, const Job* previous = nullptr);

}  // namespace gl::store
