#include "launch/working_copy.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "launch/job_environment.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::launch {

namespace fs = std::filesystem;

bool is_left_out_of_copy(const fs::path& name) { return name == ".git" || name == "__pycache__"; }

Result<WorkingCopy> WorkingCopy::create(const Path& folder, const Path& origin) {
  WorkingCopy copy(folder, origin);
  std::error_code error;
  fs::create_directories(copy.top(), error);
  if (!error) fs::create_symlink(origin, folder / "origin", error);
  if (error) return fail(Code::kStorage, "cannot make {}: {}", folder.string(), error.message());
  return copy;
}

Result<WorkingCopy> WorkingCopy::open(const Path& top) {
  const Path folder = top.parent_path().parent_path();
  std::error_code error;
  Path origin = fs::read_symlink(folder / "origin", error);
  if (!error) return WorkingCopy(folder, std::move(origin));
  return fail(
      Code::kUsage,
      "the snapshot {} has expired or been removed ({}); rerun the job with --snapshot for a "
      "new one",
      top.string(), error.message());
}

fs::path WorkingCopy::path_in_copy(const Path& original) const {
  const Path inside = original.lexically_relative(origin_);
  if (inside.empty() || *inside.begin() == "..") return original;
  return inside == "." ? top() : top() / inside;
}

fs::path WorkingCopy::original_of(const Path& copied) const {
  return origin_.parent_path() / copied.lexically_relative(files());
}

std::string WorkingCopy::name_of(const Path& copied) const {
  return copied.native().substr(std::min(files().native().size() + 1, copied.native().size()));
}

std::string WorkingCopy::stamp_of(const Path& path) {
  struct stat file {};
  if (::lstat(path.c_str(), &file) != 0) return "";
  return formatted("{}:{}:{}.{}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                   file.st_mtim.tv_nsec);
}

bool WorkingCopy::has_changed_in_tree(const Path& original) const {
  struct stat file {};
  struct stat snapshot {};
  return ::lstat(original.c_str(), &file) == 0 &&
         ::lstat((folder_ / "origin").c_str(), &snapshot) == 0 &&
         std::pair(file.st_ctim.tv_sec, file.st_ctim.tv_nsec) >
             std::pair(snapshot.st_mtim.tv_sec, snapshot.st_mtim.tv_nsec);
}

/// The descriptor is empty if `how` has LOCK_NB and another process holds the lock.
os::Fd WorkingCopy::lock(const char* name, int how) const {
  os::Fd file = os::open_file(folder_ / name, O_RDWR | O_CREAT, 0600);
  return ::flock(file.get(), how) == 0 ? std::move(file) : os::Fd();
}

/// All that is in the copy, without following links. A folder comes before what is in it.
Result<WorkingCopy::Listing> WorkingCopy::list() const {
  Listing entries;
  for (std::vector<Path> left{files()}; !left.empty();) {
    const Path next = std::move(left.back());
    left.pop_back();
    std::error_code error;
    for (fs::directory_iterator entry(next, error); !error && entry != end(entry);
         entry.increment(error)) {
      if (is_left_out_of_copy(entry->path().filename())) continue;
      entries.push_back(*entry);
      std::error_code gone;
      if (fs::is_directory(entry->symlink_status(gone))) left.push_back(entry->path());
    }
    // Another task may remove a folder meanwhile.
    if (error && error != std::errc::no_such_file_or_directory)
      return fail(Code::kStorage, "cannot list {}: {}", next.string(), error.message());
  }
  return entries;
}

// ---- The manifest. An entry is a digit for its role, its stamp, a space, its name and a NUL.

Result<WorkingCopy::Manifest> WorkingCopy::read_manifest() const {
  // Not `read_file`, which has a limit, as jobs can leave any number of results.
  std::error_code error;
  const uintmax_t size = fs::file_size(folder_ / "manifest", error);
  const os::Fd file = os::open_file(folder_ / "manifest", O_RDONLY);
  const std::string text = error ? "" : os::read_end(file, size);
  if (error || text.size() != size) return os::cannot("read", (folder_ / "manifest").string());
  Manifest manifest;
  for (const std::string& entry : split(text, {"\0", 1})) {
    const size_t space = entry.find(' ');
    manifest[entry.substr(space + 1)] = {static_cast<Role>(entry[0] - '0'),
                                         entry.substr(1, space - 1)};
  }
  return manifest;
}

Result<> WorkingCopy::write_manifest(const Manifest& manifest) const {
  std::string text;
  for (const auto& [name, entry] : manifest)
    text += formatted("{}{} {}{}", static_cast<int>(entry.role), entry.stamp, name, '\0');
  const Path draft = folder_ / "manifest.new";
  const os::Fd file = os::open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (file && os::write_all(file.get(), text) && ::fsync(file.get()) == 0 &&
      ::rename(draft.c_str(), (folder_ / "manifest").c_str()) == 0)
    return {};
  return os::cannot("write", draft.string());
}

Result<> WorkingCopy::link_missing(const Path& copied_folder, Manifest& manifest) const {
  // A folder of home directories can be very long, and holds no data of this tree's.
  constexpr size_t kMostNeighbours = 2000;
  Strings names = os::list_folder(original_of(copied_folder));
  if (copied_folder == files()) names.resize(std::min(names.size(), kMostNeighbours));
  for (const std::string& name : names) {
    const Path link = copied_folder / name;
    if (is_left_out_of_copy(name) || manifest.contains(name_of(link))) continue;
    if (::symlink(original_of(link).c_str(), link.c_str()) == 0) {
      manifest[name_of(link)] = {Role::kLinked, stamp_of(link)};
    } else if (errno != EEXIST) {
      return os::cannot("make the link", link.string());
    }
  }
  return {};
}

Result<> WorkingCopy::seal() const {
  const auto entries = list();
  if (!entries) return pass_on(entries);
  Manifest manifest;
  for (const fs::directory_entry& entry : *entries) {
    std::error_code no_link;
    const bool is_linked = fs::read_symlink(entry, no_link) == original_of(entry);
    manifest[name_of(entry)] = {is_linked ? Role::kLinked : Role::kCopied, stamp_of(entry)};
  }
  const auto linked = link_missing(files(), manifest);
  return linked ? write_manifest(manifest) : linked;
}

// ---- Jobs

std::string WorkingCopy::enter(bool has_dependencies) {
  const os::Fd turn = lock("lock", LOCK_EX);
  in_use_ = lock("in-use", LOCK_SH);
  ::utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0);
  auto manifest = read_manifest();
  if (!manifest) return manifest.error().message;
  const size_t known = manifest->size();
  // The job must not find a result that its owner has removed since.
  const size_t removed = std::erase_if(*manifest, [this](const auto& entry) {
    const Path link = files() / entry.first;
    return entry.second.role == Role::kMoved && stamp_of(original_of(link)).empty() &&
           stamp_of(link) == entry.second.stamp && ::unlink(link.c_str()) == 0;
  });
  Strings outdated;
  if (has_dependencies) (void)link_missing(files(), *manifest);
  for (const fs::directory_entry& entry :
       has_dependencies ? list().value_or(Listing()) : Listing()) {
    std::error_code gone;
    const fs::file_status status = entry.symlink_status(gone);
    // A file that cannot be linked is one that the job will say it lacks.
    if (fs::is_directory(status)) (void)link_missing(entry, *manifest);
    if (fs::is_regular_file(status) && has_changed_in_tree(original_of(entry)))
      outdated.push_back(entry.path().lexically_relative(top()));
  }
  if (removed > 0 || manifest->size() != known) (void)write_manifest(*manifest);
  if (outdated.empty()) return "";
  return formatted(
      "this job does not see later changes to {}; if a dependency writes there, put that in "
      ".gitignore",
      shorten(join(outdated, ", "), 200));
}

Strings WorkingCopy::variables(const Script& script) const {
  Strings variables{"PWD=" + path_in_copy(script.directory).string(),
                    "GPU_LEASE_SUBMIT_DIR=" + script.directory,
                    "GPU_LEASE_COMMIT=" + script.snapshot.commit};
  Strings paths = split(value_in(script.variables, "PYTHONPATH")
                            .value_or(os::environment_value("PYTHONPATH").value_or("")),
                        ":");
  for (std::string& path : paths) path = path_in_copy(path);
  // After `pip install -e`, Python would import the package from the working tree.
  if (os::exists(top() / "pyproject.toml") || os::exists(top() / "setup.py")) {
    const bool has_src_layout = os::exists(top() / "src") && !os::exists(top() / "src/__init__.py");
    paths.push_back(has_src_layout ? top() / "src" : top());
  }
  if (!paths.empty()) variables.push_back("PYTHONPATH=" + join(paths, ":"));
  return variables;
}

fs::file_time_type WorkingCopy::last_used() const {
  std::error_code gone;
  return fs::last_write_time(folder_, gone);
}

}  // namespace gl::launch
