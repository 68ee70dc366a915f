#pragma once

#include <unordered_map>

#include "daemon/pools.h"
#include "protocol/views.h"

namespace gl::daemon {

constexpr std::string_view kAboutToStart = "it is about to start";

/// Why the jobs in the queue wait and when they will start, as of one moment. It is valid until the
/// loop's next event.
class Prospects {
 public:
  struct Parts {
    Ledger& ledger;
    const Monitor& monitor;
    const Pools& pools;
    UserNames& users;
  };
  /// One line, with the GPUs that it waits for.
  struct Reviewed {
    Pool pool;
    Review review;
  };

  Prospects(Parts parts, std::map<JobId, Reviewed> lines);

  /// By parent.
  [[nodiscard]] const std::map<JobId, Reviewed>& lines() const { return lines_; }
  /// Null if the job was not reviewed.
  const WaitEstimate* find(JobId id);
  [[nodiscard]] protocol::Expectation expectation(const WaitEstimate& estimate) const;
  /// A sentence. Scripts search `status` for users' names, so there it has none.
  const std::string& reason(const LiveJob& job, const WaitEstimate& estimate,
                            bool with_names = true);

 private:
  [[nodiscard]] std::string name_job(JobId id, bool with_names) const;
  [[nodiscard]] std::string obstacles(const LiveJob& job, const Pool& pool, bool with_names) const;
  [[nodiscard]] std::string kept_cards(const Decisions& decisions, bool with_names) const;
  [[nodiscard]] std::string over_limit(const LiveJob& job, const Pool& pool) const;
  [[nodiscard]] std::string compose(const LiveJob& job, const WaitEstimate& estimate,
                                    bool with_names) const;

  Parts parts_;
  std::map<JobId, Reviewed> lines_;
  Duration drift_;
  std::unordered_map<JobId, const WaitEstimate*> by_id_;
  // In a long line, most wait for the same reason as the job before them.
  const LiveJob* last_job_ = nullptr;
  const WaitEstimate* last_outlook_ = nullptr;
  std::string last_reason_;
};

}  // namespace gl::daemon
