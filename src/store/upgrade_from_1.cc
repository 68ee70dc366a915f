#include "store/upgrade_from_1.h"

#include "store/columns.h"

namespace gl::store {
namespace {

template <typename Integer>
Integer number_in(std::string_view text) {
  return to_integer<Integer>(text).value_or(0);
}

/// The text before the first space, and all that follows it.
std::pair<std::string, std::string> cut(const std::string& text) {
  const size_t space = std::min(text.find(' '), text.size());
  return {text.substr(0, space), text.substr(std::min(space + 1, text.size()))};
}

std::string fact_as_json(const std::string& topic, const std::string& subject,
                         const std::string& value, Moment now) {
  const auto [first, rest] = cut(value);
  if (topic == Outage::kTopic)  // "STATE REASON"
    return protocol::encode_record(
        Outage{from_name<GpuState>(first).value_or(GpuState::kDrained), rest});
  if (topic == UserGroups::kTopic) {  // "UID": "GID,GID"
    UserGroups user{number_in<UserId>(subject)};
    for (const std::string& gid : split(value, ","))
      user.groups.push_back(number_in<uint32_t>(gid));
    return protocol::encode_record(user);
  }
  if (topic == GpuTime::kTopic)  // "UID AGENT": "GPU_MS AT_MS"
    return protocol::encode_record(GpuTime{
        number_in<UserId>(cut(subject).first), cut(subject).second,
        static_cast<double>(number_in<int64_t>(first)), Duration(number_in<int64_t>(rest))});
  if (topic == FileAccess::kTopic)  // "OWNER GROUP ACL"
    return protocol::encode_record(FileAccess{
        number_in<UserId>(first), number_in<uint32_t>(cut(rest).first), cut(rest).second});
  if (topic == Promise::kTopic) return protocol::encode_record(Promise{number_in<JobId>(value)});
  if (topic == MeterReading::kTopic)  // The time of day in ms.
    return protocol::encode_record(
        MeterReading{Duration(number_in<int64_t>(value)) - now.wall + now.steady});
  return value;
}

/// Each had four lines: its group, its keeper's pid and start time, and its folder.
std::vector<ExternalTask> external_tasks_in(const std::string& packed) {
  std::vector<ExternalTask> tasks;
  for (const std::string& text : unpack_texts(packed)) {
    Strings lines = split(text, "\n");
    lines.resize(4);
    tasks.push_back({number_in<uint32_t>(lines[0]),
                     {number_in<int>(lines[1]), number_in<uint64_t>(lines[2])},
                     lines[3]});
  }
  return tasks;
}

}  // namespace

Result<> upgrade_from_1(Database& database, Moment now) {
  std::vector<std::array<std::string, 3>> facts;
  auto done =
      database.each_row("SELECT topic, subject, value FROM facts", [&](const Statement& row) {
        facts.push_back({row.text(0), row.text(1), row.text(2)});
      });
  auto save_fact = database.prepare("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)");
  if (!save_fact) return pass_on(save_fact);
  for (const auto& [topic, subject, value] : facts) {
    if (done)
      done =
          save_fact->bind(topic).bind(subject).bind(fact_as_json(topic, subject, value, now)).run();
  }

  // Ended jobs have them too, and there is no index to find those by.
  std::map<JobId, std::vector<ExternalTask>> tasks;
  if (done) {
    done = database.each_row(
        "SELECT id, guests FROM jobs WHERE guests != ''",
        [&](const Statement& row) { tasks[row.integer(0)] = external_tasks_in(row.text(1)); });
  }
  auto save_tasks = database.prepare("UPDATE jobs SET guests = ?2 WHERE id = ?1");
  if (!save_tasks) return pass_on(save_tasks);
  for (const auto& [id, own] : tasks) {
    if (!done) break;
    bind_value(save_tasks->bind(id), own);
    done = save_tasks->run();
  }
  if (!done) return done;
  return database.execute(
      formatted("UPDATE jobs SET started_steady_ms = max(0, min({0}, started_at_ms - {1} + {0}))"
                " WHERE ended_at_ms IS NULL AND started_at_ms IS NOT NULL",
                now.steady.count(), now.wall.count()));
}

}  // namespace gl::store
