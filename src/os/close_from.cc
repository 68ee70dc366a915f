#include "os/close_from.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <array>

#include "base/text.h"
#include "os/fd.h"
#include "os/kernel_abi.h"

namespace gl::os {

bool close_from(int first) {
  return ::syscall(kernel::kCloseRange, first, ~0U, 0) == 0 || close_listed_from(first);
}

bool close_listed_from(int first) {
  ::close(first);  // Makes room for the folder, should every descriptor be in use.
  const Fd folder(::open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  alignas(dirent64) std::array<char, 4096> entries{};  // Not readdir, which allocates.
  for (;;) {
    const long size = ::syscall(SYS_getdents64, folder.get(), entries.data(), entries.size());
    if (size <= 0) return size == 0;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      const int number = to_integer<int>(entry->d_name).value_or(-1);
      if (number >= first && number != folder.get()) ::close(number);
      at += entry->d_reclen;
    }
  }
}

}  // namespace gl::os
