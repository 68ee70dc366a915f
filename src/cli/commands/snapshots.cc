#include "cli/commands/snapshots.h"

#include <fcntl.h>

#include <algorithm>
#include <set>
#include <span>

#include "client/daemon_link.h"
#include "launch/working_copy.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/spawn.h"

namespace gl::cli {
namespace {

namespace fs = std::filesystem;
using launch::WorkingCopy;

constexpr auto kKeptUnused = std::chrono::days(14);
constexpr uintmax_t kLargestCopied = 32 * kMiB;
constexpr uintmax_t kMostBytes = kGiB;
constexpr size_t kMostFiles = 50'000;

/// Without the line break at the end.
Result<std::string> git(const fs::path& folder, Strings words) {
  const auto program = os::find_program("git", os::environment_value("PATH").value_or(""));
  if (!program) return fail(Code::kUsage, "git is not on PATH; install it");
  words.insert(words.begin(), {*program, "--no-optional-locks", "-C", folder});
  Strings environment = os::own_environment();
  // In a hook these name the user's repository, whichever folder git is in.
  std::erase_if(environment, [](const std::string& variable) {
    return variable.starts_with("GIT_DIR=") || variable.starts_with("GIT_WORK_TREE=") ||
           variable.starts_with("GIT_INDEX_FILE=");
  });
  auto ran = os::capture(words, environment, "", std::chrono::minutes(5));
  if (!ran) return pass_on(ran);
  const std::string_view errors = trim(ran->errors);
  if (ran->status != 0)
    return fail(Code::kUsage, "{}", errors.substr(errors.starts_with("fatal: ") ? 7 : 0));
  if (ran->output.ends_with('\n')) ran->output.pop_back();
  return std::move(ran->output);
}

/// What goes into the copy. Each folder comes before what is in it.
struct TreeListing {
  std::vector<fs::path> folders;
  std::vector<fs::path> copied;
  std::vector<fs::path> linked;
  std::vector<fs::path> too_large;  ///< These are linked too.
  uintmax_t bytes = 0;

  void add(const fs::directory_entry& entry, bool is_ignored) {
    std::error_code gone;
    const fs::file_status status = entry.symlink_status(gone);
    const uintmax_t size = fs::is_regular_file(status) ? entry.file_size(gone) : 0;
    if (gone) return;
    if (is_ignored || fs::is_other(status)) return linked.push_back(entry);
    if (fs::is_directory(status)) return folders.push_back(entry);
    if (size > kLargestCopied) too_large.push_back(entry);
    (size > kLargestCopied ? linked : copied).push_back(entry);
    bytes += size > kLargestCopied ? 0 : size;
  }
};

Result<> add_ignored(const fs::path& repository, std::set<fs::path>& ignored) {
  const auto listed = git(
      repository, {"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"});
  if (!listed) return pass_on(listed);
  for (const std::string& name : split(*listed, {"\0", 1}))
    ignored.insert(repository / name.substr(0, name.find_last_not_of('/') + 1));
  return {};
}

Result<TreeListing> list_working_tree(const fs::path& top) {
  TreeListing tree{.folders = {top}};
  std::set<fs::path> ignored;
  for (size_t i = 0; i < tree.folders.size(); ++i) {
    const fs::path folder = tree.folders[i];
    // A submodule ignores files by rules of its own.
    if (auto read = os::exists(folder / ".git") ? add_ignored(folder, ignored) : Result<>();
        !read && i == 0)
      return pass_on(read);
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
         entry.increment(error)) {
      if (!launch::is_left_out_of_copy(entry->path().filename()))
        tree.add(*entry, ignored.contains(entry->path()));
      if (tree.bytes > kMostBytes || tree.copied.size() + tree.linked.size() > kMostFiles) {
        return fail(
            Code::kUsage,
            "the working tree has more than 1 GiB or {} files, as counted up to {}; put data "
            "and results in .gitignore, which keeps them reachable",
            kMostFiles, folder.string());
      }
    }
    if (error) return fail(Code::kUsage, "cannot list {}: {}", folder.string(), error.message());
  }
  return tree;
}

Result<> fill_copy(const WorkingCopy& copy, const TreeListing& tree) {
  std::error_code error;
  for (const auto* paths : {&tree.folders, &tree.copied, &tree.linked}) {
    for (const fs::path& path : *paths) {
      const fs::path target = copy.path_in_copy(path);
      if (paths == &tree.folders) {
        fs::create_directory(target, error);
      } else if (paths == &tree.linked) {
        fs::create_symlink(path, target, error);
      } else {
        fs::copy(path, target, fs::copy_options::copy_symlinks, error);
        // So that make finds nothing out of date.
        if (!error && !fs::is_symlink(path, error))
          fs::last_write_time(target, fs::last_write_time(path, error), error);
      }
      if (error) return fail(Code::kStorage, "cannot copy {}: {}", path.string(), error.message());
    }
  }
  return copy.seal();
}

/// Programs that record the commit, or the difference from it, then find both as they were.
Result<> add_repository(const WorkingCopy& copy, const fs::path& original,
                        const TreeListing& tree) {
  const fs::path clone = copy.path_in_copy(original);
  auto done =
      git(original, {"clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", clone});
  const auto commit = git(original, {"rev-parse", "--verify", "HEAD"});
  if (done && commit) done = git(clone, {"reset", "--quiet", *commit, "--"});
  if (!done) return pass_on(done);
  // A pattern like "data/" does not match the link that stands for that folder.
  std::string patterns;
  for (const fs::path& link : tree.linked)
    patterns += formatted("/{}\n", link.lexically_relative(original).string());
  std::error_code only_for_status;
  fs::create_directory(clone / ".git/info", only_for_status);
  os::write_all(os::open_file(clone / ".git/info/exclude", O_WRONLY | O_CREAT, 0600).get(),
                patterns);
  return {};
}

bool has_active_job(const EndpointOptions& endpoint, const WorkingCopy& copy) {
  const Strings ids = split(os::read_file(copy.folder() / "jobs").value_or(""), "\n");
  return std::any_of(ids.begin(), ids.end(), [&](const std::string& id) {
    const auto job = ask_daemon<protocol::JobView>(
        endpoint, protocol::ShowRequest{to_integer<JobId>(id).value_or(0)});
    return job ? !job->ended_at : job.error().code != Code::kNotFound;
  });
}

void remove_expired(const EndpointOptions& endpoint, const fs::path& all) {
  for (const std::string& name : os::list_subfolders(all)) {
    auto copy = WorkingCopy::open(all / name / "files" / "any");
    if (copy && fs::file_time_type::clock::now() - copy->last_used() > kKeptUnused &&
        !has_active_job(endpoint, *copy))
      copy->remove();
  }
}

void add_warnings(const Script& script, const fs::path& top, const TreeListing& tree,
                  Strings& warnings) {
  if (!tree.too_large.empty()) {
    warnings.push_back(formatted(
        "the snapshot has links to {} above 32 MiB, such as {}, so jobs see later changes to them",
        counted(tree.too_large.size(), "file"),
        tree.too_large.front().lexically_relative(top).string()));
  }
  for (const std::string& word : split(join(script.arguments, " "), " \t\n;&|'\"=")) {
    const fs::path path = word.substr(0, word.find_last_not_of('/') + 1);
    if (path != top && std::find(tree.copied.begin(), tree.copied.end(), path) == tree.copied.end())
      continue;
    return warnings.push_back(
        formatted("{} is in the working tree and not in the snapshot; name it by a relative path",
                  quoted_value(word)));
  }
}

Result<Snapshot> take(const EndpointOptions& endpoint, const Script& script, Strings& warnings) {
  const auto top = git(script.directory, {"rev-parse", "--show-toplevel"});
  const auto git_folder = top ? git(*top, {"rev-parse", "--absolute-git-dir"}) : top;
  const auto changes = git_folder ? git(*top, {"status", "--porcelain"}) : git_folder;
  const auto tree = changes ? list_working_tree(*top) : pass_on(changes);
  if (!tree) return pass_on(tree);
  if (std::find(tree->folders.begin(), tree->folders.end(), script.directory) ==
          tree->folders.end() ||
      *top == "/")
    return fail(Code::kUsage, "git ignores {}; submit from a folder that it tracks",
                script.directory);

  // On the file system of the working tree, so that results reach that by a link and not by a copy.
  const fs::path all = fs::path(*git_folder) / formatted("gpu-lease-snapshots-{}", ::geteuid());
  if (auto made = os::make_own_folder(all, 0700); !made) return pass_on(made);
  remove_expired(endpoint, all);
  auto copy =
      WorkingCopy::create(all / fingerprint(std::to_string(os::new_mark())).substr(8), *top);
  if (!copy) return pass_on(copy);
  // A new repository has no commit.
  Snapshot snapshot{copy->top(), git(*top, {"rev-parse", "--verify", "HEAD"}).value_or(""),
                    !changes->empty()};
  auto filled = add_repository(*copy, *top, *tree);
  for (const fs::path& folder : std::span(tree->folders).subspan(1)) {
    // A nested repository that git cannot read is copied as plain files.
    if (filled && os::exists(folder / ".git")) (void)add_repository(*copy, folder, *tree);
  }
  if (filled) filled = fill_copy(*copy, *tree);
  if (!filled) {
    copy->remove();
    return pass_on(filled);
  }
  add_warnings(script, *top, *tree, warnings);
  return snapshot;
}

}  // namespace

Result<Snapshot> take_snapshot(const EndpointOptions& endpoint, const Script& script,
                               Strings& warnings) {
  auto snapshot = take(endpoint, script, warnings);
  if (snapshot) return snapshot;
  return fail(snapshot.error().code, "--snapshot cannot copy a git working tree here: {}",
              snapshot.error().message);
}

void note_snapshot_user(const Snapshot& snapshot, JobId job) {
  const auto copy = WorkingCopy::open(snapshot.folder);
  if (snapshot.folder.empty() || !copy) return;
  const os::Fd file = os::open_file(copy->folder() / "jobs", O_WRONLY | O_CREAT | O_APPEND, 0600);
  os::write_all(file.get(), formatted("{}\n", job));
}

void discard_snapshot(const Snapshot& snapshot) {
  if (auto copy = WorkingCopy::open(snapshot.folder); !snapshot.folder.empty() && copy)
    copy->remove();
}

}  // namespace gl::cli
