#include "launch/command.h"
#include "launch/placeholders.h"
#include "launch/visibility.h"
#include "support.h"

namespace gl::launch {
namespace {

Placement two_gpus() { return {7, 20001, {make_gpu(3).names, make_gpu(1).names}}; }

TEST(Placeholders, AreFilledInLeaseOrder) {
  for (const auto& [text, filled] : std::vector<std::pair<std::string, std::string>>{
           {"%{gpu.local}", "0,1"},
           {"-g=%{gpu.index}/%{gpu.minor.1}", "-g=3,1/2"},
           {"%{gpu.count}:%{job.id}:%{job.port}", "2:7:20001"},
           {"%{gpu.path.0}", "/dev/nvidia4"},
           {"%%{gpu.uuid}", "%{gpu.uuid}"},
           {"100%% %{http_code} %{ %", "100%% %{http_code} %{ %"}}) {
    EXPECT_EQ(fill_placeholders(text, two_gpus()).value(), filled);
  }
}

TEST(Placeholders, MistakesAreNamed) {
  EXPECT_TRUE(fails_with(check_placeholders("%{gpu.indx}", 1), "did you mean '%{gpu.index}'"));
  EXPECT_TRUE(fails_with(check_placeholders("%{gpu.index", 1), "not closed"));
  EXPECT_TRUE(fails_with(check_placeholders("%{gpu.index.2}", 2), "past the job's 2 GPUs"));
  for (const char* text : {"%{gpu.}", "%{gpu.count.0}", "%{gpu.uuid.-1}", "%{job.name}"}) {
    EXPECT_TRUE(fails_with(check_placeholders(text, 2), "unknown placeholder")) << text;
  }
}

TEST(Mask, CountsAmongTheGpusThatCanBeOpened) {
  EXPECT_EQ(cuda_mask(two_gpus().gpus, {0, 1, 2, 3}).value(), "3,1");
  EXPECT_EQ(cuda_mask(two_gpus().gpus, {1, 3}).value(), "1,0");
  EXPECT_TRUE(fails_with(cuda_mask(two_gpus().gpus, {0, 1}), "GPU 3"));
}

TEST(Mask, IsReadAsCudaReadsIt) {
  const std::vector machine{make_gpu(0).names, make_gpu(1).names, make_gpu(2).names};
  EXPECT_EQ(uuids_in_mask("1", machine, {0, 2}).value(), Strings{machine[2].uuid});
  EXPECT_EQ(uuids_in_mask("GPU-0001,-1,0", machine, {0, 1, 2}).value(), Strings{machine[1].uuid});
  EXPECT_TRUE(fails_with(uuids_in_mask("NoDevFiles", machine, {0}), "leaves no GPU"));
}

TEST(Command, OnlyAnAssignmentOfTheMaskCounts) {
  EXPECT_TRUE(assigns_cuda_mask({{"env", "CUDA_VISIBLE_DEVICES=0", "python"}}));
  EXPECT_TRUE(assigns_cuda_mask({{"sh", "-c", "export CUDA_VISIBLE_DEVICES=0; python"}}));
  EXPECT_FALSE(assigns_cuda_mask({{"sh", "-c", "echo $CUDA_VISIBLE_DEVICES"}}));
  EXPECT_FALSE(assigns_cuda_mask({{"env", "APPTAINERENV_CUDA_VISIBLE_DEVICES=0"}}));
}

TEST(Command, IsLookedUpInItsOwnPath) {
  const Command command{{"tool"}, {"PATH=/first", "PATH=/a::/b"}};
  EXPECT_EQ(ExecImage(command).candidates, (Strings{"/a/tool", "./tool", "/b/tool"}));
}

}  // namespace
}  // namespace gl::launch
