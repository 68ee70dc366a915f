#include "daemon/runtime/config_file.h"
#include "machine.h"
#include "support.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

TEST(Config, ReadsAFileSavedOnWindows) {
  const Config config = parse_config(
                            "\xef\xbb\xbf[jobs]\r\ngrace = \"1m\"\r\nhelpers = "
                            "[]\r\n[run]\r\nmax_time = \"none\"\r\n",
                            "f")
                            .value();
  EXPECT_EQ(config.grace, 1min);
  EXPECT_TRUE(config.helpers.empty());
  EXPECT_EQ(config.run_time.most, std::nullopt);
}

TEST(Config, MistakesAreNamedWithTheirLine) {
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"\ngrace = \"5s\"",
            "f, line 2: unknown key 'grace'; did you mean 'grace' under [jobs]?"},
           {"\n\n[nothing]", "line 3: unknown key 'nothing'"},
           {"[jobs]\ngrace = 10",
            "line 2: bad value for jobs.grace: it must be in quotes and with a unit"},
           {"[jobs]\ngrace = \"0s\"", "more than zero"},
           {"[history]\nkeep = \"6M\"",
            "line 2: bad value for history.keep: '6M' could be minutes or months"},
           {"[logs]\nkeep = \" 1 M\"", "could be minutes or months"},
           {"[gpus]\nexclude = 4", "a list of indices, UUIDs or PCI addresses"},
           {"[gpus]\nexclude = [\"display\"]", "a list of indices, UUIDs or PCI addresses"},
           {"[jobs]\nhelpers = \"tmux\"", "a list"},
           {"[cgroups]\nenabled = \"no\"", "true or false"},
           {"[limits]\nconnections_per_user = 99999999999", "whole number"},
           {"[run]\nmax_time = \"1h\"\ndefault_time = \"2h\"",
            "line 3: bad value for run.default_time: it must be at most run.max_time"},
           {"[slack]\nurl = \"file:///etc/shadow\"", "line 2: bad value for slack.url"},
           {"[email.addresses]\nann = \"a@b, c@d\"", "one address for 'ann'"},
           {"[notify]\nevents = [\"done\"]", "a choice of"},
           {"[jobs]\ngrace = \"1s\"\ngrace = \"2s\"", "line 3"},
           {"[jobs]\n[run]\n[jobs]", "move these settings under the earlier heading"},
           {"\n[“run”]", "line 2: Error while parsing key"},
           {"[\nrun]", "line 1: Error while parsing key"},
           {std::string("\xff\xfe[\0j\0", 6), "UTF-16"}}) {
    EXPECT_TRUE(fails_with(parse_config(text, "f"), words));
  }
}

TEST(MachineFile, IndicesFollowPciOrder) {
  const auto machine = sim::parse_machine(R"({"gpus": [
      {"uuid": "GPU-b", "pci": "00000000:8F:00.0", "minor": 0, "memory_mib": 1, "nvlink": [0]},
      {"uuid": "GPU-a", "pci": "0000:17:00.0", "minor": 1, "memory_mib": 1}]})");
  EXPECT_EQ(machine.value().gpus[0].uuid, "GPU-a");
}

TEST(MachineFile, MistakesAreNamed) {
  const std::string gpu = R"({"uuid": "GPU-a", "pci": "17:00.0", "minor": 1, "memory_mib": 1})";
  EXPECT_TRUE(fails_with(sim::parse_machine("{\n,"), "line 2"));
  EXPECT_TRUE(fails_with(sim::parse_machine("[]"), "must be like"));
  EXPECT_TRUE(
      fails_with(sim::parse_machine(R"({"gpus": [{"uuid": "GPU-a"}]})"), "gpus[0]: \"pci\""));
  EXPECT_TRUE(
      fails_with(sim::parse_machine("{\"gpus\": [" + gpu + "," + gpu + "]}"), "gpus[1] repeats"));
}

}  // namespace
}  // namespace gl::daemon
