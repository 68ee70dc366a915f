#include "daemon/scheduling/run_history.h"

#include "model/facts.h"

namespace gl::daemon {
namespace {

std::string subject_of(const RunTimes::Key& key) {
  return formatted("{} {}", static_cast<int>(key.first), key.second);
}

}  // namespace

JobClass class_of(const Job& job) {
  constexpr size_t kLongestLook = 256;
  const Spec& spec = *job.spec;
  std::string look = (spec.name.empty() ? spec.command : spec.name).substr(0, kLongestLook);
  std::erase_if(look, [](char letter) { return letter >= '0' && letter <= '9'; });
  for (const uint64_t part : {uint64_t{job.uid}, uint64_t(spec.gpus.count), spec.gpus.memory})
    look.append(1, ' ').append(std::to_string(part));
  return {.sweep = job.sweep_id,
          .like = stable_hash(look),
          .background = job.rules().is_launched,
          .gave_no_time = job.has_default_limit || !job.terms.time_limit};
}

Result<> RunHistory::load(store::Store& store) {
  const auto stored = load_facts<RunLengths>(store);
  if (!stored) return pass_on(stored);
  for (const auto& [subject, fact] : *stored) {
    for (const Duration length : fact.lengths)
      run_times_.add({static_cast<RunTimes::Level>(fact.level), fact.key}, length);
  }
  return {};
}

void RunHistory::on_change(const JobChange& change) {
  const Job& job = change.job;
  const Attempt& attempt = *job.attempt;
  if (change.kind != JobChange::kAttemptEnded || !attempt.started_steady || job.is_booking() ||
      attempt.sequel == Sequel::kRequeue || attempt.sequel == Sequel::kRestart ||
      attempt.preempted || attempt.carried.preemptions > 0)
    return;
  const auto& [state, ended] = std::get<Ended>(job.status);
  const Duration length = std::max(ended.steady - *attempt.started_steady, Duration());
  // The run times predict when GPUs come free for a waiter. Inner, preemptible and GPU-less jobs
  // delay no waiter, so they count only toward their own sweep.
  if (job.parent != 0 || job.spec->preemptible || attempt.gpus.empty()) {
    if (job.sweep_id != 0)
      run_times_.add(*unsaved_.emplace(RunTimes::Level::kSweep, job.sweep_id).first, length);
    return;
  }
  const bool got_to_end = state == JobState::kSucceeded || state == JobState::kTimedOut;
  for (const RunTimes::Key& key : run_times_.add(class_of(job), length, got_to_end))
    unsaved_.insert(key);
}

void RunHistory::save() {
  for (const RunTimes::Key& key : std::exchange(unsaved_, {})) {
    journal_.put_fact(subject_of(key),
                      RunLengths{static_cast<int>(key.first), key.second, run_times_.lengths(key)});
  }
  for (const RunTimes::Key& key : run_times_.prune())
    journal_.erase_fact<RunLengths>(subject_of(key));
}

}  // namespace gl::daemon
