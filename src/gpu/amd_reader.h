#pragma once

#include "base/error.h"
#include "model/gpu.h"

namespace gl {

/// Reads AMD's GPUs and their partitions from the kernel's KFD files.
class AmdReader {
 public:
  struct Files {
    std::string folder;
    std::string pci_folder;
    bool partition = false;
  };

  /// `root` stands for /.
  explicit AmdReader(std::string root) : root_(std::move(root)) {}

  /// In the order in which ROCm numbers them. None if there is no such driver.
  std::vector<Gpu> survey();

  /// One GPU of the last survey.
  [[nodiscard]] Gpu read(size_t position) const;

 private:
  std::string root_;
  std::vector<std::pair<Files, Gpu>> gpus_;
};

}  // namespace gl
