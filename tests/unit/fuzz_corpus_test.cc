#include <gtest/gtest.h>

#include "../fuzz/targets.h"
#include "os/files.h"

namespace gl {
namespace {

TEST(FuzzCorpus, EverySeedAndEveryFindingPassesItsTarget) {
  for (const fuzz::Target& target : fuzz::targets()) {
    const std::string folder = formatted("{}/{}", FUZZ_CORPUS, target.name);
    const Strings names = os::list_folder(folder);
    EXPECT_FALSE(names.empty()) << folder;
    for (const std::string& name : names) {
      const auto input = os::read_file(formatted("{}/{}", folder, name));
      ASSERT_TRUE(input) << name;
      target.feed(input.value_or(""));
    }
  }
}

}  // namespace
}  // namespace gl
