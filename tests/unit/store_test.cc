#include <future>

#include "os/files.h"
#include "store/job_row.h"
#include "store/sqlite_store.h"
#include "support.h"

namespace gl::store {
namespace {

class StoreTest : public testing::Test {
 protected:
  std::unique_ptr<SqliteStore> open(const std::string& boot) {
    return std::move(SqliteStore::open(path(), boot, {Duration(99)}).value());
  }

  static JobId new_id(Store& store) {
    if (!store.has_ids(1)) {
      std::promise<void> reserved;
      store.reserve_ids(1, [&](const Result<>& /*synced*/) { reserved.set_value(); });
      reserved.get_future().wait();
    }
    return store.take_ids(1).value_or(0);
  }

  static JobId add_job(Store& store, Job job = {}) {
    job.id = new_id(store);
    EXPECT_TRUE(store.save({.jobs = {{job.id, job}}}));
    return job.id;
  }

  [[nodiscard]] std::string path() const { return folder_ / "state.db"; }

 private:
  TempFolder folder_;
};

TEST_F(StoreTest, AJobComesBackWhole) {
  Job job;
  job.uid = 4'000'000'000;
  job.spec.edit().name = std::string("nul\0'\xff", 6);
  job.spec.edit().gpus = {.count = 2, .ids = {"GPU-b", "GPU-a"}};
  job.terms.time_limit = Duration(5);
  job.status = Stopping{{}, Duration(7), true};
  job.attempt.edit().outcome = JobState::kTimedOut;
  job.attempt.edit().gpus = {make_gpu(3).names, make_gpu(1).names};
  job.attempt.edit().supervisor = {12, 34};
  job.spec.edit().script.arguments = {"", "two\nlines", "\xff"};
  job.spec.edit().conditions.after = {3, 1};
  add_job(*open("boot"), job);
  Job back;
  ASSERT_TRUE(open("boot")->each_active_job([&](Job&& active) { back = std::move(active); }));
  EXPECT_EQ(std::tie(back.uid, back.spec->name, back.spec->gpus.ids, back.terms.time_limit),
            std::tie(job.uid, job.spec->name, job.spec->gpus.ids, job.terms.time_limit));
  EXPECT_EQ(back.spec->script.arguments, job.spec->script.arguments);
  EXPECT_EQ(back.spec->conditions.after, job.spec->conditions.after);
  EXPECT_EQ(*back.attempt, *job.attempt);
  EXPECT_EQ(std::get<Stopping>(back.status).kill_due, Duration(7));
  EXPECT_TRUE(std::get<Stopping>(back.status).owes_sigterm);
}

TEST(JobColumns, NoTwoHaveTheSameName) {
  std::set<std::string> names;
  for (const std::string& name : job_columns()) EXPECT_TRUE(names.insert(name).second) << name;
}

TEST_F(StoreTest, ARestartOrACleanRebootSkipsNoId) {
  EXPECT_EQ(add_job(*open("boot")), 1);
  auto store = open("boot");
  EXPECT_EQ(add_job(*store), 2);
  EXPECT_TRUE(store->close());
  store.reset();
  EXPECT_EQ(add_job(*open("next boot")), 3);
}

TEST_F(StoreTest, IdsThatAPowerCutMayHaveLostAreNotReused) {
  JobId last = 0;
  for (auto store = open("boot"); last < 2500;) last = new_id(*store);
  open("next boot");
  EXPECT_GT(new_id(*open("next boot")), last);
}

TEST_F(StoreTest, ANewerOrForeignDatabaseIsRefusedUntouched) {
  open("boot");
  for (const auto& [change, words] : {std::pair{"PRAGMA user_version = 99", "newer"},
                                      {"PRAGMA application_id = 1", "another program's"}}) {
    EXPECT_TRUE(Database::open(path())->execute(change));
    const auto before = os::read_file(path());
    EXPECT_TRUE(fails_with(SqliteStore::open(path(), "boot", {}), words));
    EXPECT_EQ(os::read_file(path()), before);
  }
}

}  // namespace
}  // namespace gl::store
