#pragma once

#include <sys/types.h>

#include <cerrno>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "os/fd.h"

namespace gl::os {

/// "No such file or directory".
std::string error_text(int number = errno);

/// "cannot <action> <path>: <what errno says>".
Failure cannot(std::string_view action, std::string_view path);

/// Opens with close-on-exec. On failure the result is empty and errno is set.
Fd open_file(const std::string& path, int flags, mode_t mode = 0);

/// Everything up to the end of the file. On failure, or past 16 MiB, errno is set.
std::optional<std::string> read_all(int fd);
std::optional<std::string> read_file(const std::string& path);
/// Up to this many bytes from the end of a file; empty if it cannot be read.
std::string read_end(const Fd& file, size_t bytes);

/// These return false and set errno on failure. `write_file` needs the file to exist.
bool write_all(int fd, std::string_view text);
bool write_file(const std::string& path, std::string_view text);

bool exists(const std::string& path);

/// The names in a folder, without "." and ".."; none if it cannot be read.
Strings list_folder(const std::string& path);
Strings list_subfolders(const std::string& path);

/// The same names one at a time, for a folder that is too long to keep in memory.
using NameVisitor = std::function<void(std::string_view)>;
void visit_folder(const std::string& path, const NameVisitor& visit);

std::string folder_of(const std::string& path);
std::string absolute_path(const std::string& path);

/// The path with every link resolved, or unchanged if it does not exist.
std::string real_path(const std::string& path);

/// Makes the folder and any missing parents, with exactly this mode.
Result<> make_folders(const std::string& path, mode_t mode);

/// Makes the folder if need be, checks that it is the caller's and not a link, and takes away any
/// permission that `mode` lacks.
Result<> make_own_folder(const std::string& path, mode_t mode);

/// An exclusive lock that lasts as long as the descriptor. Fails with kBusy if it is held.
Result<Fd> lock_file(const std::string& path);

}  // namespace gl::os
