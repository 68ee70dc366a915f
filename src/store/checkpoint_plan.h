#pragma once

#include <utility>

namespace gl::store {

/// Decides when the write-ahead log is copied into the database.
///
/// SQLite before 3.51.3 can lose commits if one connection starts the log again while another
/// begins a passive checkpoint (sqlite.org/wal.html#walresetbug). The log starts again only when
/// all of it has been copied. So a passive checkpoint is begun only when the log certainly has
/// uncopied pages: after a commit that began with no checkpoint under way or asked for.
class CheckpointPlan {
 public:
  enum class Step { kNothing, kInBackground, kNow };

  void before_write(bool checkpoints_are_idle) { idle_ = checkpoints_are_idle; }

  void on_commit(int pages_in_log) {
    if (pages_in_log < asked_at_) asked_at_ = 0;
    pages_ = pages_in_log;
    has_uncopied_pages_ = has_uncopied_pages_ || idle_;
  }

  /// A checkpoint that is made at once holds up the caller, so on a slow disk the log may grow
  /// much longer first.
  Step after_write(bool disk_is_slow = false) {
    idle_ = false;
    const bool is_too_long = pages_ > (disk_is_slow ? kMostPagesOnSlowDisk : kMostPages);
    if (!has_uncopied_pages_ || (!is_too_long && pages_ - asked_at_ < kPagesPerCheckpoint))
      return Step::kNothing;
    has_uncopied_pages_ = false;
    asked_at_ = pages_;
    // The log starts again only when a checkpoint has caught up, which steady writes can prevent.
    return is_too_long ? Step::kNow : Step::kInBackground;
  }

  /// For a checkpoint that is wanted out of turn: whether it may begin as a passive one.
  bool begin_extra() { return std::exchange(has_uncopied_pages_, false); }

 private:
  static constexpr int kPagesPerCheckpoint = 1000;
  static constexpr int kMostPages = 3 * kPagesPerCheckpoint + 100;

  static constexpr int kMostPagesOnSlowDisk = 64 * kPagesPerCheckpoint;

  int pages_ = 0;
  int asked_at_ = 0;
  bool idle_ = false;
  bool has_uncopied_pages_ = false;
};

}  // namespace gl::store
