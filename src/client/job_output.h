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

/// Up to this many bytes from its end.
inline Result<std::string> read_output_tail(const protocol::JobView& job,
                                            const std::optional<std::string>& path, off_t bytes) {
  if (!path)
    return fail(Code::kUsage, "job {} has no log, as it is not a single submitted job", job.id);
  const auto file = open_job_output(job, *path);
  if (!file) return pass_on(file);
  if (::lseek(file->get(), -bytes, SEEK_END) < 0) ::lseek(file->get(), 0, SEEK_SET);
  std::string text(bytes, '\0');
  text.resize(std::max<ssize_t>(::read(file->get(), text.data(), text.size()), 0));
  return text;
}

}  // namespace gl::cli
