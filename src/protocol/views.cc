#include "protocol/views.h"

#include <algorithm>

namespace gl::protocol {

bool JobSelection::names(JobId id) const {
  return std::binary_search(jobs.begin(), jobs.end(), id);
}

bool JobSelection::has(const JobView& job, UserId caller) const {
  return (!mine || job.uid == caller) && (user.empty() || job.user == user) &&
         (agent.empty() || job.agent == agent) &&
         (jobs.empty() || names(job.id) || (job.sweep && names(*job.sweep)));
}

}  // namespace gl::protocol
