// The copy of a working tree that --snapshot runs jobs in. Its folder has:
// - `files/NAME`, the copy, with links to the tree's neighbours beside it, for paths like ../data;
// - `origin`, a link to the working tree, whose time is that of the snapshot;
// - `manifest`, which tells the files that jobs have made or changed from the others.
//
// The tasks of a sweep share one copy, so nothing in it is moved while any job runs in it.
#pragma once

#include <filesystem>
#include <map>

#include "model/job_request.h"
#include "os/fd.h"

namespace gl::launch {

class WorkingCopy {
 public:
  using Path = std::filesystem::path;

  /// Makes the folder, with an empty copy.
  static Result<WorkingCopy> create(const Path& folder, const Path& origin);
  /// By the top of the copy.
  static Result<WorkingCopy> open(const Path& top);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] Path top() const { return files() / origin_.filename(); }
  /// A path that is not in the working tree stays as it is.
  [[nodiscard]] Path path_in_copy(const Path& original) const;

  /// Once the copy is filled: links the tree's neighbours, and writes the manifest.
  [[nodiscard]] Result<> seal() const;

  /// For a job that is about to start. One that `has_dependencies` also gets links to what has
  /// appeared in the working tree since. Returns what its owner should know, if anything.
  std::string enter(bool has_dependencies);
  /// For that job, on top of this process's environment.
  [[nodiscard]] Strings variables(const Script& script) const;

  /// Brings the jobs' results to the working tree: for good once the last job has left the copy,
  /// and until then as links. Returns what the owner should know, if anything.
  std::string hand_back(bool leaves);

  /// Unless it is in use, or results would be lost.
  void remove();

  [[nodiscard]] std::filesystem::file_time_type last_used() const;

 private:
  enum class Role {
    kCopied,  ///< A file or folder of the copy's own.
    kLinked,  ///< A link to the file of the same name in the working tree.
    kMoved,   ///< The same, for a result that was moved there.
    kShown,   ///< A result that is still in the copy. The working tree has a link to it.
    kStuck,  ///< A job has renamed its link, but the file is still there, and must not be replaced.
  };
  enum class Trigger { kOthersRun, kLastJobEnded, kExpiry };
  struct Entry {
    Role role = Role::kCopied;
    std::string stamp;
  };
  using Manifest = std::map<std::string, Entry>;  ///< By the path below `files`.
  using Listing = std::vector<std::filesystem::directory_entry>;

  WorkingCopy(Path folder, Path origin) : folder_(std::move(folder)), origin_(std::move(origin)) {}

  // working_copy.cc
  [[nodiscard]] Path files() const { return folder_ / "files"; }
  [[nodiscard]] std::string name_of(const Path& copied) const;
  [[nodiscard]] Path original_of(const Path& copied) const;
  [[nodiscard]] bool has_changed_in_tree(const Path& original) const;
  [[nodiscard]] os::Fd lock(const char* name, int how) const;
  [[nodiscard]] Result<Listing> list() const;
  [[nodiscard]] Result<Manifest> read_manifest() const;
  [[nodiscard]] Result<> write_manifest(const Manifest& manifest) const;
  [[nodiscard]] Result<> link_missing(const Path& copied_folder, Manifest& manifest) const;
  /// Changes whenever the file does. It is empty if there is none.
  static std::string stamp_of(const Path& path);

  // working_copy_results.cc
  void withdraw_shown(Manifest& manifest, bool also_present) const;
  void show_results(const Listing& entries, Manifest& manifest) const;
  void follow_renames(const Listing& entries, Manifest& manifest) const;
  void follow_removals(Manifest& manifest) const;
  Result<std::string> move_results(const Listing& entries, Manifest& manifest) const;
  [[nodiscard]] Result<std::string> settle(Trigger trigger) const;

  Path folder_;
  Path origin_;
  os::Fd in_use_;  ///< With a shared lock, while this process's job runs in it.
};

/// Whether a file or folder of this name is neither copied nor handed back.
bool is_left_out_of_copy(const std::filesystem::path& name);

}  // namespace gl::launch
