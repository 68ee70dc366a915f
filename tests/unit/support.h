#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "model/gpu.h"

namespace gl {

inline Gpu make_gpu(int index, Bytes memory = 80 * kGiB) {
  const int minor = (index + 1) % 8;
  return {.names = {index, formatted("GPU-{:04}-aaaa", index), minor,
                    formatted("0000:{:02x}:00.0", 16 + index), formatted("/dev/nvidia{}", minor)},
          .memory_total = memory};
}

template <typename T>
testing::AssertionResult fails_with(const Result<T>& result, std::string_view words) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  if (result.error().message.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error is: " << result.error().message;
}

class TempFolder {
 public:
  TempFolder() : path_(std::filesystem::canonical(testing::TempDir()) / "gpu-lease-XXXXXX") {
    EXPECT_NE(::mkdtemp(path_.data()), nullptr);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    std::ofstream(*this / name) << text;
  }

 private:
  std::string path_;
};

}  // namespace gl
