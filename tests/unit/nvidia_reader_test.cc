// What real drivers do and the simulated machine does not.

#include "gpu/nvidia_reader.h"

#include <cstring>

#include "support.h"

namespace gl {
namespace {

using namespace nvml;

struct Driver {
  std::array<Status, 3> handles{};
  size_t record_size = sizeof(ProcessInfo);
  Status listing = kSuccess;
};

Driver driver;

unsigned slot_of(Device device) { return static_cast<Status*>(device) - driver.handles.data(); }

Status list_two_processes(Device /*device*/, unsigned* count, ProcessInfo* list) {
  auto* bytes = reinterpret_cast<char*>(list);
  std::memset(bytes, 0xff, *count * driver.record_size);
  *count = 2;
  for (unsigned i = 0; i < *count; ++i) {
    const unsigned pid = 100 + i;
    std::memcpy(bytes + i * driver.record_size, &pid, sizeof pid);
  }
  return driver.listing;
}

NvidiaReader make_reader(const Driver& behaviour) {
  driver = behaviour;
  Library library{.process_record_size = driver.record_size};
  library.error_string = [](Status) { return "trouble"; };
  library.count = [](unsigned* count) { return *count = 3, kSuccess; };
  library.handle = [](unsigned slot, Device* device) {
    *device = &driver.handles.at(slot);
    return driver.handles.at(slot);
  };
  library.name = library.uuid = [](Device device, char* text, unsigned size) {
    return formatted("GPU-{}", slot_of(device)).copy(text, size), kSuccess;
  };
  library.minor_number = [](Device device, unsigned* minor) {
    return *minor = 2 - slot_of(device), kSuccess;
  };
  library.pci = [](Device device, PciInfo* pci) {
    return formatted("0000FFFF:8{}:00.0", slot_of(device)).copy(pci->bus_id.data(), 31), kSuccess;
  };
  library.memory = [](Device, Memory*) { return kNotSupported; };
  library.utilization = [](Device, Utilization*) { return kNotSupported; };
  library.compute_processes = library.graphics_processes = list_two_processes;
  return NvidiaReader(library);
}

TEST(NvidiaReader, FencesByMinorAndDoesWithoutMemoryFigures) {
  const Gpu gpu = make_reader({}).survey().value().at(0);
  EXPECT_EQ(gpu.names, (GpuNames{0, "GPU-0", 2, "ffff:80:00.0", "/dev/nvidia2"}));
  EXPECT_EQ(gpu.devices, (std::vector<DeviceNumber>{{195, 2}}));
  EXPECT_EQ(gpu.memory_total, std::nullopt);
  EXPECT_EQ(gpu.fault, "");
}

TEST(NvidiaReader, ReadsTheLongRecordsOfEarly535Drivers) {
  const Gpu gpu = make_reader({.record_size = 32}).survey().value().at(0);
  EXPECT_EQ(gpu.processes, (std::vector<GpuProcess>{{100, {}, true, true}, {101, {}, true, true}}));
}

TEST(NvidiaReader, RenumbersAroundGpusThatItMayNotUse) {
  const auto gpus = make_reader({.handles = {kNoPermission}}).survey().value();
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_EQ(std::pair(gpus[0].names.index, gpus[0].names.uuid), std::pair(0, std::string("GPU-1")));
}

TEST(NvidiaReader, RemembersTheNamesOfALostGpu) {
  NvidiaReader reader = make_reader({});
  EXPECT_FALSE(reader.survey().value().at(1).lost);
  driver.handles[1] = kGpuIsLost;
  const Gpu gpu = reader.survey().value().at(1);
  EXPECT_TRUE(gpu.lost);
  EXPECT_EQ(gpu.names.uuid, "GPU-1");
}

TEST(NvidiaReader, GuardsTheNumbersOfEveryPossibleGpuAndNoSharedFile) {
  EXPECT_EQ(make_reader({}).survey().value().at(0).family,
            (std::vector<DeviceRange>{{195, 0, 247}}));
}

TEST(NvidiaReader, AsksForAnotherSurveyWhenAGpuDiesOrComesBack) {
  NvidiaReader reader = make_reader({.handles = {kSuccess, kUnknownError}});
  EXPECT_TRUE(reader.survey().value().at(1).lost);
  EXPECT_TRUE(reader.read(1, Depth::kCheck).value().lost);
  driver.handles = {kUnknownError, kSuccess};
  EXPECT_EQ(reader.read(0, Depth::kSample), std::nullopt);
  EXPECT_EQ(reader.read(1, Depth::kSample), std::nullopt);
}

TEST(NvidiaReader, AFailedProcessListIsAFault) {
  EXPECT_NE(make_reader({.listing = kNoPermission}).survey().value().at(0).fault, "");
}

}  // namespace
}  // namespace gl
