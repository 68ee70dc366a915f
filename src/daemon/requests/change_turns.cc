#include "daemon/requests/change_turns.h"

#include <set>

namespace gl::daemon {

void ChangeTurns::add(std::optional<UserId> owner, Slicer::Step step) {
  changes_.push_back({owner, std::move(step)});
  begin_those_due();
}

void ChangeTurns::begin_those_due() {
  std::set<UserId> owners;
  for (auto change = changes_.begin(); change != changes_.end(); ++change) {
    const std::optional<UserId> owner = change->owner;
    const bool is_due = owner ? owners.insert(*owner).second : owners.empty();
    if (is_due && !std::exchange(change->has_begun, true)) {
      slicer_.post([this, change] {
        if (change->step()) return true;
        changes_.erase(change);
        begin_those_due();
        return false;
      });
    }
    if (!owner) return;
  }
}

}  // namespace gl::daemon
