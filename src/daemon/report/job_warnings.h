#pragma once

#include <map>

#include "model/job_effects.h"

namespace gl::daemon {

/// What a running job can be warned about. Each has one rule in enforce/.
enum class Topic { kHealth, kIdle, kOverrun, kOutside };

/// The warnings that stand against each running job, one for each topic, so that no rule can
/// replace or withdraw another's.
class JobWarnings {
 public:
  void set(JobId id, Topic topic, std::string text) { texts_[{id, topic}] = std::move(text); }
  void withdraw(JobId id, Topic topic) { texts_.erase({id, topic}); }

  void on_change(const JobChange& change) {
    if (change.kind == JobChange::kAttemptEnded)
      texts_.erase(first_of(change.job.id), first_of(change.job.id + 1));
  }

  /// All of them in one line; empty if there is none.
  [[nodiscard]] std::string text_for(JobId id) const {
    Strings texts;
    for (auto one = first_of(id); one != first_of(id + 1); ++one) texts.push_back(one->second);
    return join(texts, "; also, ");
  }

 private:
  using Texts = std::map<std::pair<JobId, Topic>, std::string>;

  [[nodiscard]] Texts::const_iterator first_of(JobId id) const {
    return texts_.lower_bound({id, Topic{}});
  }

  Texts texts_;
};

}  // namespace gl::daemon
