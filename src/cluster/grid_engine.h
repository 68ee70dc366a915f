#pragma once

#include "base/error.h"
#include "protocol/messages.h"

namespace gl::cluster {

/// Which of a parallel job's tasks are on this node, for requests made with `-scope`.
struct TaskLayout {
  bool master_here = true;
  bool master_takes_slot = true;       ///< The parallel environment's job_is_first_task.
  bool slaves_free_by_master = false;  ///< Its ign_sreq_on_mhost.
};

/// The Grid Engine job that this process is the prolog, epilog or starter method of.
class GridEngineJob {
 public:
  static Result<GridEngineJob> find();

  /// Asks the qmaster how many of this resource the job has on this node.
  [[nodiscard]] Result<int> count_of(const std::string& resource) const;
  /// Whether its words are to be joined for a shell, as with `qsub -b y`.
  [[nodiscard]] bool is_shell_line() const;
  [[nodiscard]] const protocol::ExternalRequest& request() const { return request_; }
  /// Adds variables to the environment that the job starts with.
  [[nodiscard]] Result<> add_variables(const Strings& variables) const;

 private:
  [[nodiscard]] Result<std::string> ask(const char* program, const Strings& arguments) const;
  [[nodiscard]] std::string host() const;
  /// The lines of a parallel job's host file, of which the first is the master task's.
  [[nodiscard]] Strings granted_hosts() const;
  [[nodiscard]] int slots_here() const;
  [[nodiscard]] Result<TaskLayout> layout() const;

  std::string spool_;
  std::string id_;
  std::map<std::string, std::string> config_;
  /// The shepherd's environment. The job's owner can change the prolog's, but not this.
  Strings environment_;
  protocol::ExternalRequest request_;
};

/// The amount in the output of `qstat -j`, or else the default in that of `qconf -sc`.
Result<int> amount_requested(const std::string& resource, const std::string& job,
                             const std::string& complexes, int slots,
                             const TaskLayout& layout = {});

}  // namespace gl::cluster
