#include "launch/working_copy.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "launch/job_environment.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAbsent = "none";

/// Changes whenever the file does. It begins with the inode and a colon.
std::string stamp_of(const fs::path& path) {
  struct stat file {};
  if (::lstat(path.c_str(), &file) != 0) return std::string(kAbsent);
  return formatted("{}:{}:{}.{}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                   file.st_mtim.tv_nsec);
}

bool is_same_inode(std::string_view stamp, std::string_view other) {
  return stamp != kAbsent && other.starts_with(stamp.substr(0, stamp.find(':') + 1));
}

/// Everything below the folder, without following links.
Result<std::vector<fs::directory_entry>> list_tree(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  for (std::vector<fs::path> left{folder}; !left.empty();) {
    const fs::path next = std::move(left.back());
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

bool is_result(const fs::directory_entry& entry) {
  std::error_code gone;
  const fs::file_status status = entry.symlink_status(gone);
  return fs::is_regular_file(status) || fs::is_symlink(status);
}

/// By a hard link where it can, so that a file which another task still writes ends up whole.
Result<> place(const fs::path& from, const fs::path& to) {
  const fs::path draft = to.parent_path() / formatted(".gpu-lease-{}", ::getpid());
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  if (!error && ::link(from.c_str(), draft.c_str()) != 0)
    fs::copy(from, draft, fs::copy_options::copy_symlinks, error);
  if (!error) fs::rename(draft, to, error);
  ::unlink(draft.c_str());
  if (!error || stamp_of(from) == kAbsent) return {};
  return fail(Code::kStorage, "cannot write {}: {}", to.string(), error.message());
}

/// The tasks of a sweep share one copy.
os::Fd lock_copy(const fs::path& folder) {
  os::Fd lock = os::open_file(folder / "lock", O_RDWR | O_CREAT, 0600);
  ::flock(lock.get(), LOCK_EX);
  return lock;
}

}  // namespace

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

// ---- The manifest

Result<WorkingCopy::Manifest> WorkingCopy::read_manifest() const {
  const auto text = os::read_file(folder_ / "manifest");
  if (!text) return os::cannot("read", (folder_ / "manifest").string());
  const Strings words = split(*text, {"\0", 1});
  Manifest manifest;
  for (size_t i = 0; i + 2 < words.size(); i += 3)
    manifest[words[i]] = {words[i + 1], words[i + 2]};
  return manifest;
}

Result<> WorkingCopy::write_manifest(const Manifest& manifest) const {
  std::string text;
  for (const auto& [path, stamps] : manifest)
    text += formatted("{1}{0}{2}{0}{3}{0}", '\0', path, stamps.copy, stamps.original);
  const Path draft = folder_ / "manifest.new";
  const os::Fd file = os::open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (file && os::write_all(file.get(), text) &&
      ::rename(draft.c_str(), (folder_ / "manifest").c_str()) == 0)
    return {};
  return os::cannot("write", draft.string());
}

Result<> WorkingCopy::link_missing(const Path& copied_folder, Manifest& manifest) const {
  // A folder of home directories can be very long, and holds no data of this tree's.
  constexpr size_t kMostLinks = 2000;
  const Strings names = os::list_folder(original_of(copied_folder));
  for (size_t i = 0; i < std::min(names.size(), kMostLinks); ++i) {
    const Path link = copied_folder / names[i];
    if (is_left_out_of_copy(names[i])) continue;
    if (::symlink(original_of(link).c_str(), link.c_str()) == 0) {
      // What lies beside the tree is not looked at, as it may be on a file system that hangs.
      manifest[link.lexically_relative(files())] = {
          stamp_of(link),
          copied_folder == files() ? std::string(kAbsent) : stamp_of(original_of(link))};
    } else if (errno != EEXIST) {
      return os::cannot("make the link", link.string());
    }
  }
  return {};
}

Result<> WorkingCopy::seal() const {
  const auto entries = list_tree(files());
  if (!entries) return pass_on(entries);
  Manifest manifest;
  for (const fs::directory_entry& entry : *entries) {
    if (is_result(entry)) {
      manifest[entry.path().lexically_relative(files())] = {stamp_of(entry),
                                                            stamp_of(original_of(entry))};
    }
  }
  const auto linked = link_missing(files(), manifest);
  return linked ? write_manifest(manifest) : linked;
}

// ---- Jobs

void WorkingCopy::prepare_for_job(bool links_new_files) const {
  ::utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0);
  if (!links_new_files) return;
  const os::Fd lock = lock_copy(folder_);
  auto manifest = read_manifest();
  const auto entries = list_tree(files());
  if (!manifest || !entries) return;
  // A file that cannot be linked is one that the job will say it lacks.
  (void)link_missing(files(), *manifest);
  for (const fs::directory_entry& entry : *entries) {
    std::error_code gone;
    if (fs::is_directory(entry.symlink_status(gone))) (void)link_missing(entry, *manifest);
  }
  (void)write_manifest(*manifest);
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

// ---- Results

Result<Strings> WorkingCopy::hand_back_all() const {
  constexpr size_t kMostRemarks = 10;
  const os::Fd lock = lock_copy(folder_);
  auto manifest = read_manifest();
  const auto entries = manifest ? list_tree(files()) : pass_on(manifest);
  if (!entries) return pass_on(entries);
  Strings remarks;
  Result<> placed;
  bool has_changed = false;
  for (const fs::directory_entry& entry : *entries) {
    if (!is_result(entry)) continue;
    const std::string name = entry.path().lexically_relative(files());
    const auto listed = manifest->find(name);
    Stamps known = listed != manifest->end() ? listed->second : Stamps{"new:", "new:"};
    const std::string stamp = stamp_of(entry);
    if (stamp == known.copy || stamp == kAbsent) continue;
    const Path original = original_of(entry);
    const std::string found = stamp_of(original);
    const bool may_replace = found == kAbsent || found == known.original ||
                             is_same_inode(known.copy, found) || is_same_inode(stamp, found);
    const Path target =
        may_replace ? original
                    : Path(original).concat(".snapshot-").concat(folder_.filename().string());
    if (auto done = place(entry, target); !done) {
      placed = done;
      continue;
    }
    if (!may_replace && remarks.size() < kMostRemarks) {
      remarks.push_back(formatted("{} has changed since the snapshot, so the job's version is {}",
                                  original.string(), target.filename().string()));
    }
    (*manifest)[name] = {stamp, may_replace ? stamp_of(original) : known.original};
    has_changed = true;
  }
  const auto written = has_changed ? write_manifest(*manifest) : Result<>();
  if (!placed || !written) return pass_on(placed ? written : placed);
  return remarks;
}

Strings WorkingCopy::hand_back() const {
  ::utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0);
  const auto remarks = hand_back_all();
  if (remarks) return *remarks;
  return {formatted("some results are only in {}: {}", top().string(), remarks.error().message)};
}

void WorkingCopy::remove() const {
  // With no manifest it was never finished, so no job has run in it.
  if (os::exists(folder_ / "manifest") && !hand_back_all()) return;
  std::error_code tried_again_next_time;
  fs::remove_all(folder_, tried_again_next_time);
}

fs::file_time_type WorkingCopy::last_used() const {
  std::error_code gone;
  return fs::last_write_time(folder_, gone);
}

}  // namespace gl::launch
