#pragma once

#include <string>

#include "model/job.h"
#include "store/sqlite.h"

namespace gl::store {

/// Every column of the table of jobs.
Strings job_columns();

/// A statement that stores a whole job, for `bind_job`.
std::string save_job_sql();
void bind_job(Statement& statement, const Job& job);

/// A query for whole jobs, for `read_jobs`.
std::string select_jobs_sql(std::string_view condition);
/// The next rows, up to `most`.
Result<std::vector<Job>> read_jobs(Statement& query, size_t most = SIZE_MAX);

/// For the columns of the table of attempts that follow the job's id.
void bind_attempt(Statement& statement, const PastAttempt& attempt);
PastAttempt read_attempt(const Statement& row);

}  // namespace gl::store
