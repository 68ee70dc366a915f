#pragma once

#include "core/error.h"
#include "protocol/messages.h"

namespace gl::cluster {

/// The Grid Engine job that this process is the prolog, epilog or starter method of.
class GridEngineJob {
 public:
  static Result<GridEngineJob> find();

  /// Asks the qmaster how many of this resource the job has on this node.
  [[nodiscard]] Result<int> count_of(const std::string& resource) const;
  /// Whether its words are to be joined for a shell, as with `qsub -b y`.
  [[nodiscard]] bool is_shell_line() const;
  [[nodiscard]] const protocol::ExternalRequest& request() const { return request_; }
  /// For the job, which reads them as it starts.
  [[nodiscard]] Result<> add_variables(const Strings& variables) const;

 private:
  [[nodiscard]] Result<std::string> ask(const char* program, const Strings& arguments) const;
  [[nodiscard]] int slots_here() const;

  std::string spool_;
  std::string id_;
  std::map<std::string, std::string> config_;
  /// The shepherd's, which unlike the prolog's own the job's owner has had no hand in.
  Strings environment_;
  protocol::ExternalRequest request_;
};

/// The amount in the output of `qstat -j`, or else the default in that of `qconf -sc`.
Result<int> amount_requested(const std::string& resource, const std::string& job,
                             const std::string& complexes, int slots);

}  // namespace gl::cluster
