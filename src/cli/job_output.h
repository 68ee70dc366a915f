#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "os/files.h"
#include "protocol/views.h"

namespace gl::cli {

/// Opens a job's log or --output file. Its owner chose that path, so for anyone else, root above
/// all, it must be a plain file of the owner's.
inline Result<os::Fd> open_job_output(const protocol::JobView& job, const std::string& path) {
  os::Fd file = os::open_file(path, O_RDONLY | O_NONBLOCK);
  if (!file && errno == EACCES) {
    return fail(Code::kDenied, "the output of job {} is for {} and root alone ({})", job.id,
                job.user, path);
  }
  if (!file) {
    const std::string cause = os::error_text();
    return fail(Code::kNotFound,
                "job {} has no output at {} ({}); it never started, or its logs have expired",
                job.id, path, cause);
  }
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (job.uid != ::geteuid() && status.st_uid != job.uid)) {
    return fail(Code::kDenied, "{} is not a plain file of {}'s; read it yourself if you trust it",
                path, job.user);
  }
  return file;
}

}  // namespace gl::cli
