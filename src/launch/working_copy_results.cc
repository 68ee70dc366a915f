// How what jobs have written in a copy gets to the working tree.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "launch/working_copy.h"
#include "os/files.h"

namespace gl::launch {
namespace {

namespace fs = std::filesystem;

bool links_to(const fs::path& link, const fs::path& target) {
  std::error_code no_link;
  return fs::read_symlink(link, no_link) == target;
}

Result<> move_file(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  if (!error) fs::rename(from, to, error);
  // A second working tree can be on another file system than its repository.
  if (error == std::errc::cross_device_link) {
    const fs::path draft = to.parent_path() / formatted(".gpu-lease-{}", ::getpid());
    fs::copy(from, draft, fs::copy_options::copy_symlinks, error);
    if (!error) fs::rename(draft, to, error);
    ::unlink(error ? draft.c_str() : from.c_str());
  }
  if (!error) return {};
  return fail(Code::kStorage, "cannot write {}: {}", to.string(), error.message());
}

}  // namespace

void WorkingCopy::withdraw_shown(Manifest& manifest, bool also_present) const {
  std::erase_if(manifest, [&](const auto& entry) {
    const Path result = files() / entry.first;
    if (entry.second.role != Role::kShown || (!also_present && !stamp_of(result).empty()))
      return false;
    return !links_to(original_of(result), result) || ::unlink(original_of(result).c_str()) == 0;
  });
}

// What is in a folder that is shown is there already, by way of the folder's link.
void WorkingCopy::show_results(const Listing& entries, Manifest& manifest) const {
  for (const fs::directory_entry& entry : entries) {
    if (!manifest.contains(name_of(entry)) &&
        ::symlink(entry.path().c_str(), original_of(entry).c_str()) == 0)
      manifest[name_of(entry)] = {Role::kShown};
  }
}

/// A job that has renamed a link meant the file that it led to.
void WorkingCopy::follow_renames(const Listing& entries, Manifest& manifest) const {
  for (const fs::directory_entry& entry : entries) {
    std::error_code error;
    const Path target = fs::read_symlink(entry, error);
    const auto earlier = manifest.find(target.lexically_relative(origin_.parent_path()));
    if (error || earlier == manifest.end() || earlier->first == name_of(entry) ||
        earlier->second.stamp != stamp_of(entry))
      continue;
    // A file comes into the copy first, and is then a result like any other, as names may rotate.
    if (!fs::is_directory(target, error)) {
      fs::rename(target, entry, error);
    } else if (stamp_of(original_of(entry)).empty() &&
               ::rename(target.c_str(), original_of(entry).c_str()) == 0) {
      fs::remove(entry, error);
      fs::create_symlink(original_of(entry), entry, error);
    }
    earlier->second = {error ? Role::kStuck : Role::kCopied};
  }
}

/// A job that has removed the link to an earlier result meant to remove the result.
void WorkingCopy::follow_removals(Manifest& manifest) const {
  std::erase_if(manifest, [this](const auto& entry) {
    const Path link = files() / entry.first;
    if (entry.second.role != Role::kMoved || !stamp_of(link).empty() || errno != ENOENT)
      return false;
    ::unlink(original_of(link).c_str());
    return true;
  });
}

/// Each result leaves a link behind, so that a later task or attempt finds it.
Result<std::string> WorkingCopy::move_results(const Listing& entries, Manifest& manifest) const {
  Strings set_aside;
  Result<> moved;
  for (const fs::directory_entry& entry : entries) {
    std::error_code error;
    const fs::file_status status = fs::symlink_status(entry, error);
    const Path original = original_of(entry);
    Entry& known = manifest[name_of(entry)];
    if (links_to(entry, original) && known.role == Role::kCopied) known.role = Role::kLinked;
    if (fs::is_directory(status)) known.role = Role::kCopied;
    if (links_to(entry, original)) known.stamp = stamp_of(entry);
    if (known.stamp == stamp_of(entry) || !(fs::is_regular_file(status) || fs::is_symlink(status)))
      continue;
    // Through a link, the job could see the working tree's file as it was when it replaced it.
    const bool may_replace =
        known.role == Role::kCopied ? !has_changed_in_tree(original) : known.role != Role::kStuck;
    const Path target =
        may_replace
            ? original
            : Path(formatted("{}.snapshot-{}", original.string(), folder_.filename().string()));
    if (auto done = move_file(entry, target); !done) {
      moved = done;
      continue;
    }
    fs::create_symlink(target, entry, error);
    known = {may_replace ? Role::kMoved : Role::kCopied, stamp_of(entry)};
    if (!may_replace) set_aside.push_back(target.lexically_relative(origin_));
  }
  if (!moved) return pass_on(moved);
  if (set_aside.empty()) return "";
  return formatted("{} had changed in the working tree too, so the job's version is {}",
                   counted(set_aside.size(), "file"), shorten(join(set_aside, ", "), 200));
}

Result<std::string> WorkingCopy::settle(Trigger trigger) const {
  auto manifest = read_manifest();
  const auto entries = manifest ? list() : pass_on(manifest);
  if (!entries) return pass_on(entries);
  const bool is_idle = trigger != Trigger::kOthersRun;
  withdraw_shown(*manifest, is_idle);
  Result<std::string> remark;
  if (is_idle) {
    follow_renames(*entries, *manifest);
    // Links that have gone weeks after the last job were removed by someone tidying up.
    if (trigger == Trigger::kLastJobEnded) follow_removals(*manifest);
    remark = move_results(*entries, *manifest);
  } else {
    show_results(*entries, *manifest);
  }
  const auto written = write_manifest(*manifest);
  return written ? remark : pass_on(written);
}

std::string WorkingCopy::hand_back(bool leaves) {
  if (!in_use_) return "";
  const os::Fd turn = lock("lock", LOCK_EX);
  ::utimensat(AT_FDCWD, folder_.c_str(), nullptr, 0);
  if (leaves) in_use_.reset();
  const auto remark = settle(leaves && lock("in-use", LOCK_EX | LOCK_NB) ? Trigger::kLastJobEnded
                                                                         : Trigger::kOthersRun);
  return remark
             ? *remark
             : formatted("some results are only in {}: {}", top().string(), remark.error().message);
}

void WorkingCopy::remove() {
  const os::Fd turn = lock("lock", LOCK_EX);
  // With no manifest it was never finished, so no job has run in it.
  if (!lock("in-use", LOCK_EX | LOCK_NB) ||
      (os::exists(folder_ / "manifest") && !settle(Trigger::kExpiry)))
    return;
  std::error_code left_behind;
  for (const char* name : {"manifest", "files", "jobs", "in-use", "lock", "origin"})
    fs::remove_all(folder_ / name, left_behind);
  fs::remove(folder_, left_behind);  // That keeps whatever a job has written to ../..
}

}  // namespace gl::launch
