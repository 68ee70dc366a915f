#pragma once

#include <set>

#include "daemon/host/gpus.h"
#include "daemon/host/probe_process.h"
#include "daemon/runtime/config.h"
#include "daemon/runtime/loop.h"

namespace gl::daemon {

constexpr const char* kNotAnswering = "the driver is not answering";

/// Knows what the driver last said of each GPU, and decides what to ask it next. It asks about one
/// GPU at a time, so that a grant waits for at most one other answer.
class Monitor final : public Gpus {
 public:
  /// Fills in the daemon's verdicts on a GPU that has just been read, among all of the machine's.
  using Judge = std::function<void(Gpu&, const std::vector<Gpu>&)>;

  /// `on_change` is called when something new or awaited has been read, and when the readings turn
  /// stale.
  Monitor(Loop& loop, const Config& config, std::optional<std::string> simulate, Judge judge,
          Callback on_change);

  void start();

  [[nodiscard]] const std::vector<Gpu>& gpus() const override { return gpus_; }
  [[nodiscard]] ReadingSeq next_reading() const override { return asked_ + 1; }
  bool check(const Gpu& gpu, ReadingSeq since, Duration not_before) override;
  [[nodiscard]] bool is_offline() const override { return last_error_ || resting_; }
  [[nodiscard]] const std::optional<Error>& last_error() const override { return last_error_; }
  [[nodiscard]] Duration silence() const override;
  [[nodiscard]] bool simulated() const override { return simulate_.has_value(); }

  /// Asks for every GPU's memory and utilisation, spread over this long.
  ReadingSeq sample_all(Duration over = {});
  /// Whether all of those have come, or there is no use waiting for them.
  [[nodiscard]] bool has_sampled(ReadingSeq seq) const;

  /// After a change to the configuration.
  void judge_all();

  /// The longest that the driver has taken over one GPU in the last minute or so.
  [[nodiscard]] Duration slowest_answer() const { return slowest_; }

  /// Whether the first probe is still at work. Waking the GPUs can take seconds for each.
  [[nodiscard]] bool is_starting() const { return gpus_.empty() && !probe_.was_replaced(); }

  [[nodiscard]] const std::optional<std::string>& simulation() const { return simulate_; }

  std::vector<Xid> take_xids() { return std::exchange(xids_, {}); }

  /// While it rests there is no probe, so that a GPU can be reset or the driver reloaded.
  void set_resting(bool resting);
  [[nodiscard]] bool is_resting() const { return resting_; }

 private:
  struct Record {
    Gpu as_read;
    ReadingSeq checked = 0;
    ReadingSeq sampled = 0;
    Duration checked_at{};
  };

  struct Question {
    char kind = 0;
    size_t position = 0;
  };

  void ask(Question question);
  void sample_if_due();
  [[nodiscard]] const Record& least_recently_sampled() const;
  void restart_deadline();
  void on_line(const std::string& line);
  void take_in(Reading reading, const Question& question);
  void on_probe_end(bool had_answered);
  void on_overdue();
  void on_failure(const Error& error);
  void set_error(const Error& error);

  const Config& config_;
  std::optional<std::string> simulate_;
  Judge judge_;
  Callback on_change_;
  ProbeProcess probe_;
  Timer deadline_;
  Timer retry_;
  Timer pace_;

  std::optional<Question> question_;  ///< The one that the probe is working on.
  ReadingSeq asked_ = 0;
  Duration heard_at_{};
  bool check_is_wanted_ = false;
  std::set<ReadingSeq> samplings_;  ///< Those of `sample_all` that are not complete.
  ReadingSeq urgent_ = 0;           ///< The latest of them that is not spread out.
  Duration gap_{};                  ///< Between the samples of one that is.
  Duration slowest_{};
  Duration slowest_at_{};
  bool overdue_ = false;
  bool resting_ = false;

  std::vector<Xid> xids_;
  std::vector<Record> records_;
  std::vector<Gpu> gpus_;  ///< Those of `records_`, with the verdicts.
  std::optional<Error> last_error_;
};

}  // namespace gl::daemon
