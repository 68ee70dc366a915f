#include "model/job_machine.h"

#include "support.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

class JobMachineTest : public testing::Test {
 protected:
  void send(const Event& event) { effects_ = step(job_, event, context_); }
  void wait_for_deadline() {
    const Duration due = next_deadline(job_).value_or(kNever);
    context_.now.wall += due - std::exchange(context_.now.steady, due);
    send(event::TimerFired{});
  }

  /// The last event's effect of this type, or null.
  template <typename Wanted>
  [[nodiscard]] const Wanted* effect() const {
    for (const Effect& one : effects_) {
      if (const auto* found = std::get_if<Wanted>(&one)) return found;
    }
    return nullptr;
  }

  void start_in_background() {
    job_.kind = JobKind::kBackground;
    send(event::Unblock{});
    send(event::Granted{{make_gpu(0).names}});
    send(event::SupervisorReady{{7, 7}});
    send(event::Committed{});
    ASSERT_TRUE(job_.is<Running>());
  }
  void exit_and_release(int status) {
    send(event::CommandExited{.exit_code = status, .is_tree_empty = true});
    send(event::ProcessesListed{});
    ASSERT_TRUE(job_.is<Releasing>());
    send(event::DriverClear{});
  }
  void arrive_with_key() {
    job_.spec.edit().key = "k";
    job_.status = Arriving{};
    send(event::Arrived{});
  }

  Job job_{.id = 1};
  StepContext context_{.now = {1000h, 1h}, .grace = 10s, .keep_place = 15min};

 private:
  Effects effects_;
};

TEST_F(JobMachineTest, LeftoversKeepTheLeaseOfACommandThatSucceeded) {
  start_in_background();
  send(event::CommandExited{});
  send(event::ProcessesListed{.members = {"ray"}});
  EXPECT_TRUE(job_.is<Settling>());
  context_.now.steady += 1s;
  send(event::ProcessesListed{.members = {"ray"}});
  EXPECT_TRUE(job_.is<Lingering>());
  exit_and_release(0);
  EXPECT_EQ(job_.state(), JobState::kSucceeded);
}

TEST_F(JobMachineTest, AChangeIsStoredOnlyOnceTheJobHasBeenAnnounced) {
  arrive_with_key();
  send(event::Adjusted{job_.terms, true});
  EXPECT_EQ(effect<effect::Persist>(), nullptr);
  send(event::Announced{});
  send(event::Adjusted{job_.terms, true});
  EXPECT_NE(effect<effect::Persist>(), nullptr);
}

TEST_F(JobMachineTest, ATimeLimitBringsSigtermAndThenSigkill) {
  job_.terms.time_limit = 1h;
  start_in_background();
  wait_for_deadline();
  send(event::ProcessesListed{.members = {"python"}});
  EXPECT_EQ(effect<effect::ListProcesses>()->action, ProcessAction::kTerminate);
  EXPECT_TRUE(effect<effect::Persist>()->at_once);
  wait_for_deadline();
  EXPECT_EQ(context_.now.steady, 2h + 10s);
  EXPECT_EQ(effect<effect::ListProcesses>()->action, ProcessAction::kKill);
  exit_and_release(137);
  EXPECT_EQ(job_.state(), JobState::kTimedOut);
}

TEST_F(JobMachineTest, AnExtensionDoesNotMakeAWarnedJobSucceed) {
  job_.terms.time_limit = 1h;
  job_.spec.edit().warning = {15, 5min};
  job_.spec.edit().requeue = 1;
  for (const Duration delay : {Duration(1min), Duration(30min)}) {
    start_in_background();
    wait_for_deadline();
    ASSERT_NE(effect<effect::Warn>(), nullptr);
    send(event::Adjusted{{.time_limit = job_.terms.time_limit.value_or(0h) + 1h}});
    context_.now.wall += delay;
    exit_and_release(0);
    EXPECT_EQ(job_.state(), delay == 1min ? JobState::kQueued : JobState::kSucceeded);
  }
}

TEST_F(JobMachineTest, AJobThatEndedWhileNoDaemonRanIsNotPreempted) {
  job_.spec.edit().preemptible = true;
  start_in_background();
  context_.awake_since = context_.now.wall += 1h;
  send(event::StopRequested{{StopCause::kPreempted, "preempted"}});
  send(event::CommandExited{.is_tree_empty = true, .at = context_.awake_since - 1min});
  send(event::ProcessesListed{});
  send(event::DriverClear{});
  EXPECT_EQ(job_.state(), JobState::kSucceeded);
}

TEST_F(JobMachineTest, FillerIsQueuedAgainAfterAReboot) {
  job_.spec.edit().preemptible = true;
  start_in_background();
  send(event::Rebooted{});
  send(event::DriverClear{});
  EXPECT_TRUE(job_.is<Blocked>());
}

TEST_F(JobMachineTest, ANewDaemonSendsSigtermOnlyIfTheLastHadNot) {
  start_in_background();
  send(event::StopRequested{{StopCause::kKill, "its owner killed it"}});
  context_.now.steady += 1min;
  send(event::Recovered{});
  EXPECT_EQ(effect<effect::ListProcesses>()->action, ProcessAction::kTerminate);
  send(event::ProcessesListed{.members = {"python"}, .is_watched = true});
  EXPECT_TRUE(effect<effect::Persist>()->at_once);
  EXPECT_EQ(std::get<Stopping>(job_.status).kill_due, context_.now.steady + 10s);
  send(event::Recovered{});
  EXPECT_EQ(effect<effect::ListProcesses>()->action, ProcessAction::kLook);
}

TEST_F(JobMachineTest, ASlowSearchDoesNotDelayTheLookAfterSigterm) {
  start_in_background();
  send(event::StopRequested{{StopCause::kKill, "its owner killed it"}});
  context_.now.steady += 1s;
  send(event::ProcessesListed{.members = {"python"}, .is_watched = false});
  EXPECT_EQ(next_deadline(job_), context_.now.steady + 1ms);
}

TEST_F(JobMachineTest, ARetryKeepsTheEarlierAttempt) {
  job_.spec.edit().retries = 1;
  start_in_background();
  context_.now.wall += 5s;
  exit_and_release(3);
  const PastAttempt past = effect<effect::KeepAttempt>()->attempt;
  EXPECT_EQ(std::tuple(past.number, past.state, past.exit_code, past.ended_at - past.started_at),
            std::tuple(1, JobState::kFailed, 3, 5s));
  EXPECT_TRUE(job_.is<Blocked>());
  start_in_background();
  exit_and_release(4);
  EXPECT_EQ(std::tuple(job_.state(), job_.attempt->number), std::tuple(JobState::kFailed, 2));
}

TEST_F(JobMachineTest, AKillDuringTheReleaseOfAFailureForbidsTheRetry) {
  job_.spec.edit().retries = 1;
  start_in_background();
  send(event::CommandExited{.exit_code = 1, .is_tree_empty = true});
  send(event::ProcessesListed{});
  send(event::StopRequested{{StopCause::kKill, "its owner killed it"}});
  send(event::DriverClear{});
  EXPECT_EQ(job_.state(), JobState::kFailed);
}

TEST_F(JobMachineTest, AStartThatStallsSpendsNoAttempt) {
  start_in_background();
  send(event::StartStalled{"a file system does not answer"});
  send(event::DriverClear{});
  EXPECT_TRUE(job_.is<Blocked>());
  EXPECT_EQ(*job_.attempt, Attempt());
}

TEST_F(JobMachineTest, OnlyAnAnnouncedRunKeepsItsPlace) {
  arrive_with_key();
  send(event::SupervisorGone{});
  EXPECT_TRUE(job_.has_ended());
  EXPECT_EQ(effect<effect::Persist>(), nullptr);

  job_ = {.id = 2};
  arrive_with_key();
  send(event::Announced{});
  send(event::SupervisorGone{});
  EXPECT_TRUE(job_.is<Away>());
  wait_for_deadline();
  EXPECT_EQ(std::tuple(job_.state(), context_.now.steady), std::tuple(JobState::kCancelled, 75min));
}

TEST_F(JobMachineTest, AJobWithAClientCannotBeBlocked) {
  for (const JobKind kind : {JobKind::kForeground, JobKind::kConnection, JobKind::kExternal}) {
    job_ = {.kind = kind, .status = Waiting{}};
    send(event::Block{});
    EXPECT_TRUE(job_.is<Waiting>());
  }
}

TEST_F(JobMachineTest, AnAdoptedJobEndsWithItsLastProcess) {
  job_.kind = JobKind::kAdopted;
  send(event::Granted{{make_gpu(0).names}});
  send(event::SupervisorGone{});
  send(event::ProcessesListed{.members = {"worker"}});
  EXPECT_TRUE(job_.is<Lingering>());
  send(event::ProcessesListed{});
  send(event::DriverClear{});
  EXPECT_EQ(job_.state(), JobState::kSucceeded);
}

TEST_F(JobMachineTest, ASweepEndsAsItsFirstTaskThatDidNotSucceed) {
  job_ = {.id = 1, .kind = JobKind::kSweep, .status = Summing{}};
  job_.sweep.edit().tasks = 3;
  send(event::TaskEnded{4, JobState::kCancelled});
  send(event::TaskEnded{3, JobState::kFailed, 9});
  EXPECT_FALSE(job_.has_ended());
  send(event::TaskEnded{2, JobState::kSucceeded, 0});
  EXPECT_EQ(std::tuple(job_.state(), job_.attempt->exit_code), std::tuple(JobState::kFailed, 9));
}

TEST_F(JobMachineTest, ARestartOnRequestFollowsAnyExitAndSpendsNoRetry) {
  job_.spec.edit().retries = 1;
  start_in_background();
  send(event::RestartRequested{"asked"});
  ASSERT_TRUE(job_.is<Stopping>());
  exit_and_release(0);
  ASSERT_TRUE(job_.is<Blocked>());
  start_in_background();
  exit_and_release(1);
  EXPECT_TRUE(job_.is<Blocked>());
  EXPECT_EQ(job_.attempt->number, 3);
}

TEST_F(JobMachineTest, ARestartDoesNotUndoAKill) {
  start_in_background();
  send(event::StopRequested{{StopCause::kKill, "killed"}});
  send(event::RestartRequested{"asked"});
  exit_and_release(143);
  EXPECT_EQ(job_.state(), JobState::kCancelled);
}

TEST_F(JobMachineTest, ABatchScriptEndsAsItExitsAfterASignalThatIsLongerThanItsLimit) {
  job_.spec.edit().script.batch.is_given = true;
  job_.spec.edit().warning = {10, 90s, SignalTarget::kTasks};
  job_.terms.time_limit = 1min;
  start_in_background();
  EXPECT_EQ(next_deadline(job_), context_.now.steady + 30s);
  wait_for_deadline();
  ASSERT_NE(effect<effect::Warn>(), nullptr);
  exit_and_release(0);
  EXPECT_EQ(job_.state(), JobState::kSucceeded);
}

}  // namespace
}  // namespace gl
