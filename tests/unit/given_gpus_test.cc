#include "cluster/given_gpus.h"

#include <gtest/gtest.h>

namespace gl::cluster {
namespace {

// Behind a fence a real driver lists one GPU, and the kernel still knows that GPU's index.
TEST(GivenGpus, SlurmsNumberDoesNotReplaceTheKernelsIndex) {
  const GpuNames names{3, "GPU-d", 0, "0000:1a:00.0", "/dev/nvidia0"};
  for (const char* number : {"0", "2", "3"}) {
    const auto given = find_given_gpus({{"SLURM_JOB_GPUS", number}, {"CUDA_VISIBLE_DEVICES", "0"}},
                                       {.gpus = {{.names = names, .opens = true}}});
    ASSERT_TRUE(given) << given.error().message;
    ASSERT_EQ(given->own.gpus.size(), 1U);
    EXPECT_EQ(given->own.gpus.front().names, names);
  }
}

}  // namespace
}  // namespace gl::cluster
