// How each type of value is kept in a column. This is the format of release 0.1.0: in a list of
// texts each ends with NUL, which lets them hold any other byte; ids have commas between them; and
// each GPU has a line with tabs between its names. A NULL leaves a value as it is.
#pragma once

#include <algorithm>
#include <type_traits>

#include "model/facts.h"
#include "protocol/codec.h"
#include "store/sqlite.h"

namespace gl::store {

inline std::string pack_texts(const Strings& texts) {
  std::string packed;
  for (const std::string& text : texts) packed.append(text).push_back('\0');
  return packed;
}

inline Strings unpack_texts(const std::string& packed) {
  Strings texts;
  for (size_t at = 0; at < packed.size(); at += texts.back().size() + 1)
    texts.emplace_back(&packed[at]);
  return texts;
}

/// Under WSL a GPU has no device file, and may have no address.
constexpr const char* kNoName = "-";

inline std::string gpu_line(const GpuNames& gpu) {
  const auto cell = [](const std::string& name) { return name.empty() ? kNoName : name; };
  return formatted("{}\t{}\t{}\t{}\t{}", gpu.index, gpu.uuid, gpu.minor, cell(gpu.pci),
                   cell(gpu.path));
}

inline bool read_gpus(const std::string& text, std::vector<GpuNames>& gpus) {
  for (const std::string& line : split(text, "\n")) {
    Strings names = split(line, "\t");
    if (names.size() != 5) return false;
    std::replace(names.begin(), names.end(), std::string(kNoName), std::string());
    gpus.push_back({to_integer<int>(names[0]).value_or(0), names[1],
                    to_integer<int>(names[2]).value_or(0), names[3], names[4]});
  }
  return true;
}

inline bool read_processes(const std::string& text, std::vector<ProcessId>& processes) {
  for (const std::string& entry : split(text, ",")) {
    const Strings numbers = split(entry, ":");
    if (numbers.size() != 2) return false;
    processes.push_back(
        {to_integer<int>(numbers[0]).value_or(0), to_integer<uint64_t>(numbers[1]).value_or(0)});
  }
  return true;
}

template <typename T>
void bind_value(Statement& statement, const T& value) {
  if constexpr (std::is_integral_v<T>) {
    statement.bind(static_cast<int64_t>(value));
  } else if constexpr (std::is_enum_v<T>) {
    statement.bind(name_of(value));
  } else if constexpr (std::is_same_v<T, Duration>) {
    statement.bind(value.count());
  } else if constexpr (std::is_same_v<T, std::string>) {
    statement.bind(value);
  } else if constexpr (std::is_same_v<T, Strings>) {
    statement.bind(pack_texts(value));
  } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
    statement.bind(comma_list(value));
  } else if constexpr (std::is_same_v<T, std::vector<ProcessId>>) {
    statement.bind(join(value, ",", [](const ProcessId& process) {
      return formatted("{}:{}", process.pid, process.start_ticks);
    }));
  } else if constexpr (std::is_same_v<T, std::vector<GpuNames>>) {
    statement.bind(join(value, "\n", gpu_line));
  } else if constexpr (std::is_same_v<T, std::vector<ExternalTask>>) {
    statement.bind(value.empty() ? "" : protocol::encode_record(ExternalTasks{value}));
  } else if (value) {
    bind_value(statement, *value);
  } else {
    statement.bind_null();
  }
}

/// Returns false if the column is damaged.
template <typename T>
bool read_value(const Statement& row, int column, T& value) {
  if (row.is_null(column)) return true;
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, Duration>) {
    value = static_cast<T>(row.integer(column));
  } else if constexpr (std::is_enum_v<T>) {
    const auto known = from_name<T>(row.text(column));
    if (!known) return false;
    value = *known;
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = row.text(column);
  } else if constexpr (std::is_same_v<T, Strings>) {
    value = unpack_texts(row.text(column));
  } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
    for (const std::string& id : split(row.text(column), ","))
      value.push_back(to_integer<JobId>(id).value_or(0));
  } else if constexpr (std::is_same_v<T, std::vector<ProcessId>>) {
    return read_processes(row.text(column), value);
  } else if constexpr (std::is_same_v<T, std::vector<GpuNames>>) {
    return read_gpus(row.text(column), value);
  } else if constexpr (std::is_same_v<T, std::vector<ExternalTask>>) {
    const std::string text = row.text(column);
    auto read = text.empty() ? ExternalTasks() : protocol::decode_record<ExternalTasks>(text);
    if (!read) return false;
    value = std::move(read->tasks);
  } else {
    return read_value(row, column, value.emplace());
  }
  return true;
}

}  // namespace gl::store
