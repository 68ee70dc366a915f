#include "daemon/jobs/environment_store.h"

namespace gl::daemon {

Result<> EnvironmentStore::load(store::Store& store) {
  auto contexts = store.contexts();
  if (!contexts) return pass_on(contexts);
  for (auto& [id, context] : *contexts) keep(id, std::move(context));
  return {};
}

void EnvironmentStore::on_change(const JobChange& change) {
  if (change.kind != JobChange::kAdded && change.kind != JobChange::kEnded) return;
  const auto entry = entries_.find(change.job.context);
  if (entry == entries_.end()) return;
  if (change.kind == JobChange::kAdded) {
    ++entry->second.jobs;
  } else {
    --entry->second.jobs;
    drop_if_unused(change.job.context);
  }
}

void EnvironmentStore::keep(int64_t id, store::StoredContext context) {
  const auto stored = std::make_shared<const store::StoredContext>(std::move(context));
  entries_[id].stored = stored;
  ids_by_content_[stored->content] = id;
  bytes_[stored->uid] += stored->content.size();
  last_id_ = id;
}

int64_t EnvironmentStore::share(store::StoredContext context) {
  if (const auto known = ids_by_content_.find(context.content); known != ids_by_content_.end())
    return known->second;
  keep(last_id_ + 1, std::move(context));
  journal_.put_context(last_id_, entries_[last_id_].stored);
  return last_id_;
}

void EnvironmentStore::drop_if_unused(int64_t id) {
  const Entry& entry = entries_.at(id);
  if (entry.jobs > 0) return;
  bytes_[entry.stored->uid] -= entry.stored->content.size();
  ids_by_content_.erase(entry.stored->content);
  entries_.erase(id);
  journal_.put_context(id, nullptr);
}

void EnvironmentStore::drop_all_unused() {
  for (auto next = entries_.begin(); next != entries_.end();) drop_if_unused((next++)->first);
}

Result<std::shared_ptr<const Context>> EnvironmentStore::context_of(const Job& job) {
  const auto found = entries_.find(job.context);
  if (found == entries_.end() || found->second.stored->uid != job.uid)
    return fail(Code::kStorage, "its stored environment is missing; submit it again");
  Entry& entry = found->second;
  if (entry.decoded) return entry.decoded;
  auto context = protocol::decode_record<Context>(entry.stored->content);
  if (!context) return pass_on(context);
  return entry.decoded = std::make_shared<const Context>(std::move(*context));
}

size_t EnvironmentStore::bytes_of(UserId uid) const {
  const auto found = bytes_.find(uid);
  return found == bytes_.end() ? 0 : found->second;
}

}  // namespace gl::daemon
