// The part of the CUDA driver's binary interface that `doctor --hardware` uses.
#pragma once

#include <array>

namespace gl::cuda {

constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;

using Uuid = std::array<unsigned char, 16>;

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
#pragma GCC visibility push(default)
extern "C" {
int cuInit(unsigned flags);
int cuDeviceGetCount(int* count);
int cuDeviceGet(int* device, int ordinal);
int cuDeviceGetUuid_v2(Uuid* uuid, int device);
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace gl::cuda
