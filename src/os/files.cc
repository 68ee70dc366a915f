#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace gl::os {
namespace {

constexpr size_t kLargestFile = size_t{16} << 20U;

struct FolderCloser {
  void operator()(DIR* folder) const { ::closedir(folder); }
};

void visit_entries(const std::string& path, bool folders_only, const NameVisitor& visit) {
  const std::unique_ptr<DIR, FolderCloser> folder(::opendir(path.c_str()));
  if (!folder) return;
  while (const dirent* entry = ::readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == ".." || (folders_only && entry->d_type != DT_DIR)) continue;
    visit(name);
  }
}

Strings list_entries(const std::string& path, bool folders_only) {
  Strings names;
  visit_entries(path, folders_only, [&](std::string_view name) { names.emplace_back(name); });
  return names;
}

}  // namespace

std::string error_text(int number) { return std::generic_category().message(number); }

Failure cannot(std::string_view action, std::string_view path) {
  const std::string cause = error_text();
  return fail(Code::kInternal, "cannot {} {}: {}", action, path, cause);
}

Fd open_file(const std::string& path, int flags, mode_t mode) {
  return Fd(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
}

std::optional<std::string> read_all(int fd) {
  std::string text;
  std::array<char, 4096> buffer;
  while (text.size() <= kLargestFile) {
    const ssize_t got = ::read(fd, buffer.data(), buffer.size());
    if (got == 0) return text;
    if (got > 0) {
      text.append(buffer.data(), got);
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
  errno = EFBIG;
  return std::nullopt;
}

std::optional<std::string> read_file(const std::string& path) {
  const Fd file = open_file(path, O_RDONLY);
  if (!file) return std::nullopt;
  return read_all(file.get());
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(fd, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool write_file(const std::string& path, std::string_view text) {
  const Fd file = open_file(path, O_WRONLY);
  return file && write_all(file.get(), text);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Strings list_folder(const std::string& path) { return list_entries(path, false); }
Strings list_subfolders(const std::string& path) { return list_entries(path, true); }

void visit_folder(const std::string& path, const NameVisitor& visit) {
  visit_entries(path, false, visit);
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

std::string absolute_path(const std::string& path) {
  return path.starts_with('/') ? path : formatted("{}/{}", real_path("."), path);
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  return ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

std::string read_end(const Fd& file, size_t bytes) {
  const off_t from = ::lseek(file.get(), 0, SEEK_END) - static_cast<off_t>(bytes);
  std::string text(bytes, '\0');
  text.resize(
      std::max<ssize_t>(::pread(file.get(), text.data(), bytes, std::max<off_t>(from, 0)), 0));
  return text;
}

Result<> make_folders(const std::string& path, mode_t mode) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (::mkdir(folder.c_str(), mode) == 0) {
      ::chmod(folder.c_str(), mode);  // The umask may have taken bits away.
    } else if (errno != EEXIST) {
      return cannot("make the folder", folder);
    }
  }
  return {};
}

Result<> make_own_folder(const std::string& path, mode_t mode) {
  if (auto made = make_folders(path, mode); !made) return made;
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return cannot("inspect", path);
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    return fail(Code::kInternal, "{} is not a folder that uid {} owns; move it away", path,
                ::geteuid());
  }
  if ((status.st_mode & 0777U & ~mode) != 0 && ::chmod(path.c_str(), mode) != 0) {
    return cannot("close the folder", path);
  }
  return {};
}

Result<Fd> lock_file(const std::string& path) {
  Fd file = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  if (!file) return cannot("open", path);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) return fail(Code::kBusy, "{} is locked", path);
  return cannot("lock", path);
}

}  // namespace gl::os
