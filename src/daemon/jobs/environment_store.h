#pragma once

#include "daemon/jobs/journal.h"
#include "model/context.h"

namespace gl::daemon {

/// The identities and environments that background jobs run with. They may hold secrets, so each is
/// stored once however many jobs share it, and is deleted with the last of them.
class EnvironmentStore {
 public:
  explicit EnvironmentStore(Journal& journal) : journal_(journal) {}

  Result<> load(store::Store& store);
  void on_change(const JobChange& change);

  /// The id of a context with this content. If no job then takes it, call `drop_if_unused`.
  int64_t share(store::StoredContext context);
  void drop_if_unused(int64_t id);
  /// After the stored jobs have been added.
  void drop_all_unused();

  Result<std::shared_ptr<const Context>> context_of(const Job& job);
  [[nodiscard]] size_t bytes_of(UserId uid) const;

 private:
  struct Entry {
    std::shared_ptr<const store::StoredContext> stored;
    std::shared_ptr<const Context> decoded;  ///< Once a job has started with it.
    size_t jobs = 0;
  };

  void keep(int64_t id, store::StoredContext context);

  Journal& journal_;
  std::map<int64_t, Entry> entries_;
  std::map<std::string_view, int64_t> ids_by_content_;
  std::map<UserId, size_t> bytes_;
  int64_t last_id_ = 0;
};

}  // namespace gl::daemon
