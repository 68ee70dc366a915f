#include "daemon/host/monitor.h"

#include <algorithm>

#include "daemon/runtime/log.h"
#include "os/clock.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl::daemon {

using namespace std::chrono_literals;

Monitor::Monitor(Loop& loop, const Config& config, std::optional<std::string> simulate, Judge judge,
                 Callback on_change)
    : config_(config),
      simulate_(std::move(simulate)),
      judge_(std::move(judge)),
      on_change_(std::move(on_change)),
      probe_(
          loop, simulate_, [this](const std::string& line) { on_line(line); },
          [this](bool had_answered) { on_probe_end(had_answered); }),
      deadline_(loop),
      retry_(loop),
      pace_(loop) {}

void Monitor::start() { ask({protocol::kSurvey}); }

// ---- What is known

void Monitor::judge_all() {
  gpus_.clear();
  for (const Record& record : records_) gpus_.push_back(record.as_read);
  for (Gpu& gpu : gpus_) judge_(gpu, gpus_);
}

const Monitor::Record& Monitor::least_recently_sampled() const {
  return *std::min_element(records_.begin(), records_.end(),
                           [](const Record& a, const Record& b) { return a.sampled < b.sampled; });
}

bool Monitor::has_sampled(ReadingSeq seq) const {
  return is_offline() || (!records_.empty() && least_recently_sampled().sampled >= seq);
}

Duration Monitor::silence() const { return question_ ? os::monotonic_time() - heard_at_ : 0ms; }

// ---- Asking

bool Monitor::check(const Gpu& gpu, ReadingSeq since, Duration not_before) {
  const size_t position = &gpu - gpus_.data();
  const Record& record = records_.at(position);
  if (is_offline() || (record.checked >= since && record.checked_at >= not_before)) return true;
  // No list of wanted checks is kept, as the next answer may change which GPUs are wanted.
  check_is_wanted_ = true;
  if (!question_) ask({protocol::kCheck, position});
  return false;
}

ReadingSeq Monitor::sample_all(Duration over) {
  const ReadingSeq seq = next_reading();
  if (is_offline()) return seq;
  samplings_.insert(seq);
  if (over == 0ms) {
    urgent_ = seq;
  } else {
    gap_ = over / std::max<int64_t>(std::ssize(records_), 1);
  }
  sample_if_due();
  return seq;
}

void Monitor::sample_if_due() {
  if (question_ || is_offline() || samplings_.empty() || records_.empty()) return;
  const Record& next = least_recently_sampled();
  if (next.sampled >= *samplings_.rbegin() || (next.sampled >= urgent_ && pace_.is_set())) return;
  ask({protocol::kSample, static_cast<size_t>(&next - records_.data())});
}

void Monitor::ask(Question question) {
  question_ = question;
  ++asked_;
  std::string request{question.kind};
  if (question.kind != protocol::kSurvey) request += static_cast<char>(question.position);
  restart_deadline();
  if (const auto sent = probe_.send(request); !sent) {
    // Not from here: whoever asked for the reading may be in the middle of something.
    deadline_.after(0s, [this, error = sent.error()] { on_failure(error); });
  }
}

void Monitor::restart_deadline() {
  heard_at_ = os::monotonic_time();
  deadline_.after(config_.driver_timeout, [this] { on_overdue(); });
}

void Monitor::set_resting(bool resting) {
  if (std::exchange(resting_, resting) == resting) return;
  log("{}", resting ? "every GPU is drained and empty; letting go of the driver"
                    : "opening the driver again");
  if (!resting) return start();
  deadline_.cancel();
  retry_.cancel();
  probe_.dismiss();
  question_.reset();
  overdue_ = false;
  last_error_ = gpus_.empty()
                    ? std::optional(Error{Code::kDriver, "an admin has drained the machine"})
                    : std::nullopt;
  for (Record& record : records_) {
    Gpu& gpu = record.as_read;
    if (!gpu.lost) gpu.fault = "it has not been read since it was drained";
    gpu.utilization.reset();
    gpu.memory_used.reset();
  }
  judge_all();
}

// ---- Answers

void Monitor::on_line(const std::string& line) {
  if (!question_) return;
  if (line == protocol::kStillWorking) return restart_deadline();
  auto reading = line.empty() ? Reading{.whole = false} : protocol::decode_reply<Reading>(line);
  if (!reading) return on_failure(reading.error());
  const Question question = *question_;
  const Duration took = silence();
  question_.reset();
  deadline_.cancel();
  if (const Duration now = os::monotonic_time();
      !reading->whole && !overdue_ && (took >= slowest_ || now - slowest_at_ > 1min))
    std::tie(slowest_, slowest_at_) = std::pair(took, now);
  take_in(std::move(*reading), question);
  // A late answer may tell of the time before the hang, so only the next one is believed.
  if (std::exchange(overdue_, false)) return start();
  if (std::exchange(last_error_, std::nullopt)) log("the driver answers again");

  const size_t unfinished = samplings_.size();
  std::erase_if(samplings_, [this](ReadingSeq seq) { return has_sampled(seq); });
  // A slow driver is left to the running jobs for at least half of the time.
  if (question.kind == protocol::kSample && !samplings_.empty())
    pace_.after(std::max(gap_, took), [this] { sample_if_due(); });
  // Checks and samples take turns, so that neither can starve the other.
  if (question.kind == protocol::kCheck) sample_if_due();
  if (std::exchange(check_is_wanted_, false) || !line.empty() || samplings_.size() < unfinished)
    on_change_();
  sample_if_due();
}

void Monitor::take_in(Reading reading, const Question& question) {
  xids_.insert(xids_.end(), reading.xids.begin(), reading.xids.end());
  const Duration now = os::monotonic_time();
  if (!reading.whole) {
    Record& record = records_.at(question.position);
    if (question.kind == protocol::kCheck) {
      std::tie(record.checked, record.checked_at) = std::pair(asked_, now);
    } else {
      record.sampled = asked_;
    }
    if (!reading.gpus.empty() && !reading.gpus.front().names.uuid.empty())
      record.as_read = std::move(reading.gpus.front());
    return judge_(gpus_[question.position] = record.as_read, gpus_);
  }
  reading.gpus.resize(std::min(reading.gpus.size(), kMostGpus));
  std::vector<Record> records;
  for (Gpu& gpu : reading.gpus) {
    // A new probe cannot name a GPU that died under the last one.
    if (gpu.names.uuid.empty() && reading.gpus.size() == records_.size()) {
      const Gpu& known = records_[records.size()].as_read;
      std::tie(gpu.names, gpu.model, gpu.mig, gpu.parent) =
          std::tie(known.names, known.model, known.mig, known.parent);
    }
    records.push_back({std::move(gpu), asked_, asked_, now});
  }
  records_ = std::move(records);
  judge_all();
}

// ---- Failures

void Monitor::on_probe_end(bool had_answered) {
  if (!had_answered) return on_failure({Code::kDriver, "the probe crashed as it started"});
  log("the probe has ended, as it does when the driver is upgraded; starting another");
  start();
}

void Monitor::on_overdue() {
  deadline_.after(config_.probe_restart, [this] {
    log("the probe is hung; replacing it");
    probe_.dismiss();
    start();
  });
  overdue_ = true;
  set_error({Code::kDriver, kNotAnswering});
}

void Monitor::on_failure(const Error& error) {
  deadline_.cancel();
  probe_.dismiss();
  question_.reset();
  retry_.after(simulated() ? 200ms : 5s, [this] { start(); });
  set_error(error);
}

void Monitor::set_error(const Error& error) {
  if (!last_error_ || last_error_->message != error.message)
    log("no GPU readings: {}", error.message);
  last_error_ = error;
  on_change_();
}

}  // namespace gl::daemon
