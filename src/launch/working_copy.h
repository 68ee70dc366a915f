// The copy of a working tree that --snapshot runs jobs in. Its folder has:
//
//   files/NAME   the copy. Beside it are links to the neighbours of the tree, for paths like
//   ../data origin       a link to the working tree manifest     how each file looked, here and in
//   the tree, when the two last agreed
#pragma once

#include <filesystem>
#include <map>

#include "model/job_request.h"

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

  /// Marks it as in use. With `links_new_files`, the job also sees what has appeared in the working
  /// tree since, as its dependencies' results have.
  void prepare_for_job(bool links_new_files) const;
  /// For a job that runs in it, on top of this process's environment.
  [[nodiscard]] Strings variables(const Script& script) const;

  /// Puts the files that jobs have made or changed into the working tree. It deletes nothing there,
  /// and replaces no file that has changed there too. Returns what the owner should know.
  [[nodiscard]] Strings hand_back() const;
  /// Unless results would be lost.
  void remove() const;

  [[nodiscard]] std::filesystem::file_time_type last_used() const;

 private:
  struct Stamps {
    std::string copy;
    std::string original;
  };
  using Manifest = std::map<std::string, Stamps>;  ///< By the path below `files`.

  WorkingCopy(Path folder, Path origin) : folder_(std::move(folder)), origin_(std::move(origin)) {}

  [[nodiscard]] Path files() const { return folder_ / "files"; }
  [[nodiscard]] Path original_of(const Path& copied) const;
  [[nodiscard]] Result<Manifest> read_manifest() const;
  [[nodiscard]] Result<> write_manifest(const Manifest& manifest) const;
  [[nodiscard]] Result<> link_missing(const Path& copied_folder, Manifest& manifest) const;
  [[nodiscard]] Result<Strings> hand_back_all() const;

  Path folder_;
  Path origin_;
};

/// Whether a file or folder of this name is neither copied nor handed back.
bool is_left_out_of_copy(const std::filesystem::path& name);

}  // namespace gl::launch
