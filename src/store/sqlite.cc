#include "store/sqlite.h"

#include <sqlite3.h>

namespace gl::store {
namespace {

Failure last_error(sqlite3* connection) {
  return fail(Code::kStorage, "{}", sqlite3_errmsg(connection));
}

}  // namespace

void Statement::Finalizer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Statement& Statement::bind(int64_t number) {
  sqlite3_bind_int64(statement_.get(), ++bound_, number);
  return *this;
}

Statement& Statement::bind(std::string_view text) {
  sqlite3_bind_text64(statement_.get(), ++bound_, text.empty() ? "" : text.data(), text.size(),
                      SQLITE_TRANSIENT, SQLITE_UTF8);  // NOLINT(performance-no-int-to-ptr)
  return *this;
}

Statement& Statement::bind_null() {
  sqlite3_bind_null(statement_.get(), ++bound_);
  return *this;
}

Result<> Statement::run() {
  for (;;) {
    const auto row = next_row();
    if (!row) return pass_on(row);
    if (!*row) return {};
  }
}

Result<bool> Statement::next_row() {
  const int status = sqlite3_step(statement_.get());
  if (status == SQLITE_ROW) return true;
  Result<bool> result = false;
  if (status != SQLITE_DONE) result = last_error(sqlite3_db_handle(statement_.get()));
  sqlite3_reset(statement_.get());
  bound_ = 0;
  return result;
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Statement::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

Result<Database> Database::open(const std::string& path) {
  // SQLite's memory statistics take a lock for each allocation.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(
      path.c_str(), &connection,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW,
      nullptr);
  Database database;
  database.connection_.reset(connection);
  if (status != SQLITE_OK) return last_error(connection);
  sqlite3_busy_timeout(connection, 1000);
  // Closing would otherwise write to a database that has been refused.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return database;
}

Result<> Database::execute(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK) {
    return {};
  }
  return last_error(connection_.get());
}

Result<Statement> Database::prepare(const std::string& sql) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
    return last_error(connection_.get());
  }
  Statement statement;
  statement.statement_.reset(prepared);
  return statement;
}

Result<> Database::each_row(const std::string& sql,
                            const std::function<void(const Statement&)>& take) {
  auto query = prepare(sql);
  if (!query) return pass_on(query);
  for (;;) {
    const auto row = query->next_row();
    if (!row) return pass_on(row);
    if (!*row) return {};
    take(*query);
  }
}

Result<int64_t> Database::query_integer(const std::string& sql) {
  auto statement = prepare(sql);
  if (!statement) return pass_on(statement);
  const auto row = statement->next_row();
  if (!row) return pass_on(row);
  return *row ? statement->integer(0) : 0;
}

// Through SQLite, as closing a descriptor of our own would drop its locks on the -shm file.
void Database::reserve_log_index(int64_t log_bytes) {
  constexpr int kBlockBytes = 32768;
  constexpr int64_t kPagesPerBlock = 4062;
  const auto page_bytes = query_integer("PRAGMA page_size");
  if (!page_bytes) return;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file);
  volatile void* block = nullptr;
  const auto last_block = static_cast<int>(log_bytes / *page_bytes / kPagesPerBlock);
  file->pMethods->xShmMap(file, last_block, kBlockBytes, 1, &block);
}

void Database::on_commit(void* context, int (*observer)(void*, sqlite3*, const char*, int)) {
  sqlite3_wal_hook(connection_.get(), observer, context);
}

}  // namespace gl::store
