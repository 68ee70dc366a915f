#include "store/checkpoint_plan.h"

#include <gtest/gtest.h>

namespace gl::store {
namespace {

using Step = CheckpointPlan::Step;

Step write(CheckpointPlan& plan, bool idle, int pages) {
  plan.before_write(idle);
  plan.on_commit(pages);
  return plan.after_write();
}

TEST(CheckpointPlan, CopiesInTheBackgroundUntilTheLogIsFarTooLong) {
  CheckpointPlan plan;
  EXPECT_EQ(write(plan, true, 999), Step::kNothing);
  EXPECT_EQ(write(plan, true, 1000), Step::kInBackground);
  EXPECT_EQ(write(plan, true, 1001), Step::kNothing);
  EXPECT_EQ(write(plan, true, 3200), Step::kNow);
  EXPECT_EQ(write(plan, true, 5), Step::kNothing);
  EXPECT_EQ(write(plan, true, 1005), Step::kInBackground);
}

TEST(CheckpointPlan, BeginsNoneWhileAnotherMayHaveCopiedTheWholeLog) {
  CheckpointPlan plan;
  EXPECT_EQ(write(plan, true, 1000), Step::kInBackground);
  EXPECT_EQ(write(plan, false, 2500), Step::kNothing);
  EXPECT_EQ(write(plan, false, 4000), Step::kNothing);
  EXPECT_FALSE(plan.begin_extra());
  plan.before_write(true);  // A write that changed nothing.
  EXPECT_EQ(plan.after_write(), Step::kNothing);
  EXPECT_EQ(write(plan, true, 4001), Step::kNow);
}

TEST(CheckpointPlan, APurgeIsPassiveOnlyOnceForEachWrite) {
  CheckpointPlan plan;
  write(plan, true, 10);
  EXPECT_TRUE(plan.begin_extra());
  EXPECT_FALSE(plan.begin_extra());
}

}  // namespace
}  // namespace gl::store
