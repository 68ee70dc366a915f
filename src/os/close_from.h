#pragma once

namespace gl::os {

/// Closes every descriptor from `first` up, as glibc's closefrom does from 2.34 on. It makes only
/// system calls, so a child may use it before exec. Returns false and sets errno on failure.
bool close_from(int first);

/// How `close_from` does it where the kernel has no close_range: from the list in /proc/self/fd.
bool close_listed_from(int first);

}  // namespace gl::os
