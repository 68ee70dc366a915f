#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace gl::store {

/// A prepared statement. Parameters are bound in order, and `run` or the last `next_row` readies
/// it for new ones.
class Statement {
 public:
  Statement& bind(int64_t number);
  Statement& bind(std::string_view text);
  Statement& bind_null();

  Result<> run();
  Result<bool> next_row();

  [[nodiscard]] bool is_null(int column) const;
  [[nodiscard]] int64_t integer(int column) const;
  [[nodiscard]] std::string text(int column) const;

 private:
  friend class Database;
  struct Finalizer {
    void operator()(sqlite3_stmt* statement) const;
  };

  std::unique_ptr<sqlite3_stmt, Finalizer> statement_;
  int bound_ = 0;
};

/// One connection, for one thread.
class Database {
 public:
  static Result<Database> open(const std::string& path);

  Result<> execute(const std::string& sql);
  Result<Statement> prepare(const std::string& sql);

  Result<> each_row(const std::string& sql, const std::function<void(const Statement&)>& take);

  /// The first column of the first row; 0 if there is none.
  Result<int64_t> query_integer(const std::string& sql);

  /// Calls `observer` after each commit, with the number of pages in the write-ahead log. This
  /// replaces SQLite's own checkpoints.
  void on_commit(void* context, int (*observer)(void*, sqlite3*, const char*, int));

  /// Takes the disk space that the index of a write-ahead log of this size needs, if there is any.
  void reserve_log_index(int64_t log_bytes);

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
  };

  std::unique_ptr<sqlite3, Closer> connection_;
};

}  // namespace gl::store
