#include "daemon/runtime/backlog.h"

#include "../engine/timeline.h"
#include "support.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr UserId kUser = 1000;

class BacklogTest : public testing::Test {
 protected:
  Backlog::Ticket begin_work(Duration patience) {
    Backlog::Ticket ticket;
    backlog_.count(ticket, patience);
    return ticket;
  }
  void wait() {
    backlog_.when_done(kUser, [this] { ++answers_; });
  }
  void let_pass(Duration time) {
    bool is_over = false;
    timeline_.later(time, [&is_over] { is_over = true; });
    while (!is_over) timeline_.run_next();
  }

  simulation::Timeline timeline_{1};
  Backlog backlog_{timeline_};
  int answers_ = 0;
};

TEST_F(BacklogTest, WithNoWorkTheAnswerComesAtOnce) {
  begin_work(1s).reset();
  wait();
  EXPECT_EQ(answers_, 1);
}

TEST_F(BacklogTest, AWaiterWaitsForEarlierWorkAlone) {
  Backlog::Ticket earlier = begin_work(1h);
  wait();
  const Backlog::Ticket later = begin_work(1h);
  let_pass(1s);
  EXPECT_EQ(answers_, 0);
  earlier.reset();
  let_pass(10ms);
  EXPECT_EQ(answers_, 1);
  EXPECT_TRUE(backlog_.has_work_for(kUser));
}

TEST_F(BacklogTest, OnlyItsOwnerWaitsForWorkThatHasOne) {
  Backlog::Ticket ticket;
  backlog_.count(ticket, 1h, kUser + 1);
  wait();
  EXPECT_EQ(answers_, 1);
  EXPECT_TRUE(backlog_.has_work_for(kUser + 1));
}

TEST_F(BacklogTest, WorkThatHangsStopsCounting) {
  const Backlog::Ticket hung = begin_work(2s);
  wait();
  let_pass(3s);
  EXPECT_EQ(answers_, 1);
  EXPECT_FALSE(backlog_.has_work_for(kUser));
}

TEST_F(BacklogTest, WorkThatIsCountedAgainKeepsItsWaitersUnlessItHadLapsed) {
  Backlog::Ticket ticket = begin_work(20ms);
  wait();
  backlog_.count(ticket, 2s);
  let_pass(1s);
  EXPECT_EQ(answers_, 0);
  let_pass(2s);
  backlog_.count(ticket, 2s);
  wait();
  let_pass(1s);
  EXPECT_EQ(answers_, 1);
}

}  // namespace
}  // namespace gl::daemon
