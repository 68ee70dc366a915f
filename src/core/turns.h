#pragma once

#include "core/bookings.h"
#include "core/fair_share.h"
#include "core/line.h"

namespace gl {

/// Whose turn it is at one moment: the policy's order, laid over the line.
class Turns {
 public:
  using Entry = Line::Entry;
  /// The filter for one user's jobs; none of them passes if it is empty.
  using FilterFor = std::function<Line::Filter(UserId)>;

  Turns(const Line& line, const Policy& policy, const FairShare& shares, Duration now)
      : line_(line), policy_(policy), shares_(shares), now_(now) {}

  /// Counts a job that is running, or has just been started.
  void add_holder(UserId uid, std::string_view agent, Weight weight, Duration started);
  [[nodiscard]] Weight held_by(UserId uid) const;
  /// Whether the user's oldest job has been that for so long that it goes before all else.
  [[nodiscard]] bool is_overdue(const Line::Owner& owner) const {
    return now_ - owner.oldest_since >= policy_.patience;
  }

  /// The first waiter that passes its owner's filter.
  [[nodiscard]] const Entry* first(const FilterFor& filter_for, const Line::Skipped& skipped) const;
  /// Up to `most` waiters, in the order that they can expect if nothing else arrives.
  [[nodiscard]] std::vector<const Entry*> list(const Bookings& bookings, size_t most) const;

 private:
  /// Less goes first.
  struct Standing {
    double gpu_ms = 0;
    Weight held = 0;
    JobId first = 0;

    auto operator<=>(const Standing&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  [[nodiscard]] Standing standing_of(UserId uid, const Line::Owner& owner) const;
  [[nodiscard]] Standing standing_of(const Account& account, const Line::Lane& lane) const;
  /// The promoted and the overdue.
  [[nodiscard]] std::vector<const Entry*> urgent() const;
  // Under `fair`.
  [[nodiscard]] const Entry* first_in(const Line::Lane& lane, const Line::Filter& filter,
                                      const Line::Skipped& skipped) const;
  [[nodiscard]] const Entry* first_of(UserId uid, const Line::Filter& filter,
                                      const Line::Skipped& skipped) const;

  const Line& line_;
  const Policy& policy_;
  const FairShare& shares_;
  Duration now_;
  std::map<UserId, Standing> running_by_user_;
  std::map<Account, Standing> running_by_agent_;
};

}  // namespace gl
