// libFuzzer's entry point. FUZZ_TARGET names the target.

#include <cstdint>
#include <cstdlib>

#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("FUZZ_TARGET");
  for (const gl::fuzz::Target& target : gl::fuzz::targets()) {
    if (name == nullptr || target.name == name)
      target.feed({reinterpret_cast<const char*>(data), size});
  }
  return 0;
}
