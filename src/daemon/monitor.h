#pragma once

#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/gpu.h"
#include "daemon/config.h"
#include "daemon/loop.h"

namespace gl::daemon {

/// Numbers the readings. One that is asked for now sees all that happened before now.
using Ticket = uint64_t;

/// Keeps the probe running, and knows what it last said of the cards.
class Monitor {
 public:
  /// `on_change` is called after each reading, and when the readings turn stale.
  Monitor(Loop& loop, const Config& config, std::optional<std::string> simulate,
          Callback on_change);

  /// Asks for a reading that begins no earlier than now.
  Ticket refresh(bool with_utilization = false);

  /// The ticket that `refresh` would give, without asking.
  [[nodiscard]] Ticket next_ticket() const { return asked_ + 1; }

  /// Whether that reading has come, or there is no use waiting for it.
  [[nodiscard]] bool settled(Ticket ticket) const { return is_offline() || answered_ >= ticket; }
  /// Whether no reading is on its way.
  [[nodiscard]] bool is_offline() const { return trouble_ || resting_; }

  /// The cards as last read, in index order. Empty before the first reading.
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return gpus_; }
  [[nodiscard]] const Gpu* find(const std::string& uuid) const;

  /// Why the readings cannot be trusted, if they cannot.
  [[nodiscard]] const std::optional<Error>& trouble() const { return trouble_; }
  [[nodiscard]] Duration age() const;

  /// Whether the first probe is still at work. Waking the cards can take seconds for each.
  [[nodiscard]] bool is_starting() const { return answered_ < 2 && !has_dismissed_; }
  [[nodiscard]] bool simulated() const { return simulate_.has_value(); }
  [[nodiscard]] const std::optional<std::string>& simulation() const { return simulate_; }
  std::vector<Xid> take_xids() { return std::exchange(xids_, {}); }

  /// While it rests there is no probe, so that a card can be reset or the driver reloaded.
  void set_resting(bool resting);
  [[nodiscard]] bool is_resting() const { return resting_; }

 private:
  Result<> start_probe();
  void ask();
  void read();
  void on_reading(const std::string& line);
  void on_overdue();
  void on_failure(const Error& error);
  void dismiss_probe();
  void set_trouble(const Error& error);

  Loop& loop_;
  const Config& config_;
  std::optional<std::string> simulate_;
  Callback on_change_;

  Watch socket_;
  os::Fd pidfd_;
  int pid_ = 0;
  bool probe_has_answered_ = false;
  std::string input_;
  std::list<Watch> dying_;
  Timer deadline_;
  Timer retry_;

  Ticket wanted_ = 0;
  Ticket asked_ = 0;
  Ticket answered_ = 0;
  bool want_utilization_ = false;
  bool overdue_ = false;
  bool has_dismissed_ = false;
  bool resting_ = false;
  std::vector<Xid> xids_;

  std::vector<Gpu> gpus_;
  Duration read_at_;
  std::optional<Error> trouble_;
};

}  // namespace gl::daemon
