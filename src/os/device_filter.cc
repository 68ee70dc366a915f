#include "os/device_filter.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "os/files.h"

namespace gl::os {
namespace {

bpf_attr zeroed_attributes() {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);  // The kernel checks the whole union.
  return attributes;
}

int bpf(bpf_cmd command, bpf_attr& attributes) {
  return static_cast<int>(::syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

std::vector<bpf_insn> assemble(std::span<const DeviceRange> guarded,
                               std::span<const DeviceNumber> allowed) {
  std::vector<bpf_insn> code;
  const auto load = [&](uint8_t to, size_t offset) {
    code.push_back({BPF_LDX | BPF_MEM | BPF_W, to, BPF_REG_1, static_cast<int16_t>(offset), 0});
  };
  const auto skip_if = [&](uint8_t test, uint8_t from, uint32_t value, int16_t instructions) {
    code.push_back(
        {static_cast<uint8_t>(BPF_JMP | test), from, 0, instructions, static_cast<int32_t>(value)});
  };
  const auto answer = [&](bool opens) {
    code.push_back({BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, opens ? 1 : 0});
    code.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
  };

  // The low half of access_type is the kind of device, and the high half the access. Making a
  // node stays allowed, because the driver's tools make missing ones for every GPU.
  load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, access_type));
  load(BPF_REG_3, offsetof(bpf_cgroup_dev_ctx, major));
  load(BPF_REG_4, offsetof(bpf_cgroup_dev_ctx, minor));
  skip_if(BPF_JSET, BPF_REG_2, BPF_DEVCG_DEV_CHAR, 2);
  answer(true);
  skip_if(BPF_JSET, BPF_REG_2, (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16U, 2);
  answer(true);
  for (const DeviceNumber& device : allowed) {
    skip_if(BPF_JNE, BPF_REG_3, device.major, 3);
    skip_if(BPF_JNE, BPF_REG_4, device.minor, 2);
    answer(true);
  }
  for (const DeviceRange& range : guarded) {
    skip_if(BPF_JNE, BPF_REG_3, range.major, 4);
    skip_if(BPF_JLT, BPF_REG_4, range.first, 3);
    skip_if(BPF_JGT, BPF_REG_4, range.last, 2);
    answer(false);
  }
  answer(true);
  return code;
}

}  // namespace

Result<DeviceFilter> DeviceFilter::create(std::span<const DeviceRange> guarded,
                                          std::span<const DeviceNumber> allowed) {
  const std::vector<bpf_insn> code = assemble(guarded, allowed);
  bpf_attr attributes = zeroed_attributes();
  attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  attributes.insns = reinterpret_cast<uintptr_t>(code.data());
  attributes.insn_cnt = code.size();
  attributes.license = reinterpret_cast<uintptr_t>("MIT");
  std::strcpy(attributes.prog_name, "gpu_lease_fence");  // NOLINT: a constant that fits
  Fd program(bpf(BPF_PROG_LOAD, attributes));
  if (!program) return cannot("load", "the device filter");
  return DeviceFilter(std::move(program));
}

Result<> DeviceFilter::attach(const Cgroup& cgroup) const {
  const Fd folder = cgroup.open();
  bpf_attr attributes = zeroed_attributes();
  attributes.target_fd = folder.get();
  attributes.attach_bpf_fd = program_.get();
  attributes.attach_type = BPF_CGROUP_DEVICE;
  attributes.attach_flags = BPF_F_ALLOW_MULTI;
  if (!folder || bpf(BPF_PROG_ATTACH, attributes) != 0) {
    return cannot("attach the device filter to", cgroup.folder());
  }
  return {};
}

Result<size_t> count_device_filters(const Cgroup& cgroup, FilterScope scope) {
  const Fd folder = cgroup.open();
  bpf_attr attributes = zeroed_attributes();
  attributes.query.target_fd = folder.get();
  attributes.query.attach_type = BPF_CGROUP_DEVICE;
  attributes.query.query_flags = scope == FilterScope::kOwn ? 0 : BPF_F_QUERY_EFFECTIVE;
  if (!folder || bpf(BPF_PROG_QUERY, attributes) != 0) {
    return cannot("list the device filters of", cgroup.folder());
  }
  return size_t{attributes.query.prog_cnt};
}

}  // namespace gl::os
