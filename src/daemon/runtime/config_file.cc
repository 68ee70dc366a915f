#include "daemon/runtime/config_file.h"

#include <algorithm>
#include <variant>

#include "base/spelling.h"
#include "base/toml.h"
#include "daemon/runtime/config_keys.h"
#include "daemon/runtime/user_lookup.h"
#include "model/gpu_ids.h"
#include "os/files.h"

namespace gl::daemon {
namespace {

Failure must_be(std::string_view what) { return fail(Code::kUsage, "it must be {}", what); }

Result<> read_value(const toml::node& node, bool& flag) {
  if (!node.is_boolean()) return must_be("true or false, without quotes");
  flag = node.value_or(false);
  return {};
}

Result<> read_value(const toml::node& node, int& number) {
  number = node.is_integer() ? node.value_or(0) : 0;
  if (number < 1) return must_be("a whole number, 1 or more, without quotes");
  return {};
}

Result<> read_value(const toml::node& node, std::string& text) {
  if (!node.is_string()) return must_be("text in quotes");
  text = node.value_or(std::string());
  return {};
}

template <typename Item>
Result<> read_value(const toml::node& node, std::vector<Item>& list) {
  const toml::array* items = node.as_array();
  if (items == nullptr)
    return must_be(std::is_integral_v<Item> ? "a list, like [48, 79]"
                                            : R"(a list, like ["a", "b"])");
  list.clear();
  for (const toml::node& item : *items) {
    if (auto read = read_value(item, list.emplace_back()); !read) return read;
  }
  return {};
}

Result<> read_value(const toml::node& node, std::map<std::string, std::string>& addresses) {
  const toml::table* table = node.as_table();
  if (table == nullptr) return must_be(R"(a table, like { alice = "alice@example.com" })");
  for (const auto& [user, value] : *table) {
    const std::string& address = addresses[std::string(user.str())] = value.value_or(std::string());
    if (!is_email_address(address))
      return must_be(formatted("one address for {}, in quotes", quoted_value(user.str())));
  }
  return {};
}

/// A bare number means hours on the command line, which nobody intends for a grace period, so
/// here a unit is required.
template <typename Value>
Result<> read_with_unit(const toml::node& node, Value& value,
                        Result<Value> (*parse)(std::string_view), std::string_view example) {
  const std::string text = node.value_or(std::string());
  if (text.find_first_not_of("0123456789. ") == std::string::npos) {
    return must_be(formatted("in quotes and with a unit, like {}", example));
  }
  const auto parsed = parse(text);
  if (!parsed) return pass_on(parsed);
  if (*parsed == Value{}) return must_be("more than zero");
  value = *parsed;
  return {};
}

Result<> read_value(const toml::node& node, Bytes& size) {
  return read_with_unit(node, size, parse_size, R"("2GiB")");
}

Result<> read_value(const toml::node& node, Duration& duration) {
  return read_with_unit(node, duration, parse_duration, R"("30s" or "12h")");
}

template <typename Value>
Result<> read_value(const toml::node& node, std::optional<Value>& limit) {
  limit.reset();
  if (node.value_or(std::string()) == "none") return {};
  return read_value(node, limit.emplace());
}

template <typename Choice>
requires std::is_enum_v<Choice> Result<> read_value(const toml::node& node, Choice& choice) {
  const auto known = from_name<Choice>(node.value_or(std::string()));
  if (!known)
    return must_be(
        join(names_of(choice), " or ", [](auto name) { return formatted("\"{}\"", name); }));
  choice = *known;
  return {};
}

Result<> read_value(const toml::node& node, std::optional<int>& limit) {
  limit = node.value_or(std::string()) == "none" ? kNoLimit
          : node.value_exact<int64_t>()          ? node.value_or(-1)
                                                 : -1;
  if (limit < 0) return must_be(R"(a whole number without quotes, or "none")");
  return {};
}

Result<> read_value(const toml::node& node, KeepingTime& time) {
  if (auto read = read_value(node, *time.value); !read) return read;
  const std::string text(trim(node.value_or(std::string())));
  const size_t unit = text.find_first_not_of("0123456789. ");
  if (text.substr(unit) != "M") return {};
  return fail(Code::kUsage, R"({} could be minutes or months; write it like "180d" or "6min")",
              quoted_value(text));
}

Result<> read_value(const toml::node& node, GpuList& list) {
  const auto refusal =
      must_be(R"(a list of indices, UUIDs or PCI addresses, like [4] or ["GPU-5f1c0a52"])");
  const toml::array* items = node.as_array();
  if (items == nullptr) return refusal;
  for (const toml::node& item : *items) {
    const std::string id = item.is_integer() ? std::to_string(item.value_or(int64_t{0}))
                                             : std::string(trim(item.value_or(std::string())));
    if (find_gpu(id, {}).error().code == Code::kUsage) return refusal;
    list.value->push_back(id);
  }
  return {};
}

bool is_url(const std::string& url, std::string_view scheme) {
  return url.empty() || url.starts_with(formatted("{}://", scheme)) ||
         url.starts_with(formatted("{}s://", scheme));
}

/// The first key whose value is of the right type and still wrong, and what it must be.
std::optional<std::pair<std::string, std::string>> find_bad_value(const Config& config,
                                                                  const toml::table& document) {
  for (const auto& [section, time] :
       {std::pair{"run", config.run_time}, {"submit", config.submit_time}}) {
    if (time.most && time.usual > time.most && document[section]["default_time"]) {
      return std::pair(formatted("{}.default_time", section),
                       formatted("at most {}.max_time", section));
    }
  }
  const auto is_notice_kind = [](const std::string& name) {
    return from_name<NoticeKind>(name) && name != "test";
  };
  for (const auto& [fine, key, what] :
       std::initializer_list<std::tuple<bool, const char*, const char*>>{
           {config.log_cap >= 4096, "logs.max_size", "at least 4KiB"},
           {config.logs_link.empty() ||
                (config.logs_link.starts_with('/') && split(config.logs_link, "/").size() > 1),
            "logs.link", "an absolute path inside a folder of its own"},
           {is_url(config.mail.url, "smtp"), "email.server",
            R"(like "smtp://mail.example.com:587")"},
           {config.mail.from.empty() || is_email_address(config.mail.from), "email.from",
            "one plain address"},
           {config.admin_email.empty() || is_email_address(config.admin_email), "admin.email",
            "one plain address"},
           {is_url(config.slack_url, "http"), "slack.url", "an https:// or http:// URL"},
           {is_url(config.webhook_url, "http"), "webhook.url", "an https:// or http:// URL"},
           {std::all_of(config.notice_kinds.begin(), config.notice_kinds.end(), is_notice_kind),
            "notify.events",
            R"(a choice of "ended", "failed", "near_limit", "warning" and "alert")"}}) {
    if (!fine) return std::pair(key, what);
  }
  return std::nullopt;
}

class Reader {
 public:
  Reader(Config& config, const std::string& file) : settings_(settings_of(config)), file_(file) {}

  Result<> read_document(const toml::table& document) {
    for (const auto& [section, node] : document) {
      const std::string prefix = std::string(section.str()) + ".";
      const toml::table* table = node.as_table();
      const auto in_section = [&](const Setting& one) { return one.key.starts_with(prefix); };
      if (table == nullptr ||
          (table->empty() && std::none_of(settings_.begin(), settings_.end(), in_section))) {
        return unknown(std::string(section.str()), node);
      }
      for (const auto& [key, value] : *table) {
        if (auto read = read_setting(prefix + std::string(key.str()), value); !read) return read;
      }
    }
    return {};
  }

  [[nodiscard]] Failure at(const toml::source_region& place, std::string_view message) const {
    return fail(Code::kUsage, "{}, line {}: {}", file_, place.begin.line, message);
  }

 private:
  Result<> read_setting(const std::string& key, const toml::node& node) {
    for (const Setting& setting : settings_) {
      if (setting.key == key)
        return std::visit([&](auto to) { return read(key, node, to); }, setting.target);
    }
    return unknown(key, node);
  }

  template <typename Value>
  Result<> read(const std::string& key, const toml::node& node, Value* value) const {
    const auto done = read_value(node, *value);
    if (done) return {};
    return at(node.source(),
              formatted("bad value for {}: {}", printable(key), done.error().message));
  }

  Result<> read(const std::string& key, const toml::node& node, KeepingTime time) const {
    return read(key, node, &time);
  }

  Result<> read(const std::string& key, const toml::node& node, GpuList list) const {
    return read(key, node, &list);
  }

  Result<> read(const std::string& key, const toml::node& node, Count count) const {
    auto done = read(key, node, count.value);
    if (*count.value == kNoLimit) count.value->reset();
    return done;
  }

  Result<> read(const std::string& key, const toml::node& node, LongestTime time) const {
    auto done = read(key, node, time.value);
    *time.value = time.value->value_or(kNever);
    return done;
  }

  Result<> read(const std::string& key, const toml::node& node,
                std::map<std::string, Limits>* all) const {
    const auto is_table = [](const auto& entry) { return entry.second.is_table(); };
    const toml::table* table = node.as_table();
    if (table == nullptr || !std::all_of(table->begin(), table->end(), is_table))
      return at(node.source(),
                formatted("{0} needs a section for each name, like [{0}.NAME]", key));
    for (const auto& [name, own] : *table) {
      Limits& limits = (*all)[std::string(name.str())];
      for (const auto& [limit, value] : *own.as_table()) {
        const std::string path = formatted("{}.{}.{}", key, name.str(), limit.str());
        auto done = limit == "max_gpus"     ? read(path, value, &limits.gpus)
                    : limit == "max_queued" ? read(path, value, &limits.queued)
                    : limit == "max_time"
                        ? read(path, value, LongestTime{&limits.time})
                        : at(value.source(),
                             formatted("unknown key {}; use max_gpus, max_queued or max_time",
                                       quoted_value(path)));
        if (!done) return done;
      }
    }
    return {};
  }

  [[nodiscard]] Failure unknown(const std::string& key, const toml::node& node) const {
    Strings known;
    std::optional<std::string> close;
    for (const Setting& setting : settings_) {
      known.emplace_back(setting.key);
      const std::string name = key.substr(key.find('.') + 1);
      if (setting.key.ends_with(close && close->ends_with("." + name) ? "." + name : name))
        close = setting.key;
    }
    if (const auto slip = nearest(key, known)) close = slip;
    std::string hint = "docs/admins/configuration.md lists the keys";
    if (close) {
      const size_t dot = close->find('.');
      hint =
          formatted("did you mean '{}' under [{}]?", close->substr(dot + 1), close->substr(0, dot));
    }
    return at(node.source(), formatted("unknown key {}; {}", quoted_value(key), hint));
  }

  std::vector<Setting> settings_;
  const std::string& file_;
};

}  // namespace

Result<Config> parse_config(std::string_view text, const std::string& file) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    return fail(Code::kUsage, "{} seems to be saved as UTF-16; save it as UTF-8", file);
  }
  Config config;
  Reader reader(config, file);
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    // The packaged file has every heading, so an example that is pasted at its end repeats one.
    const bool repeats_heading =
        error.description().find("redefine existing table") != std::string_view::npos;
    return reader.at(
        error.source(),
        formatted("{}{}", error.description(),
                  repeats_heading ? "; move these settings under the earlier heading" : ""));
  }
  if (auto read = reader.read_document(document); !read) return pass_on(read);
  if (const auto bad = find_bad_value(config, document)) {
    return reader.at(document.at_path(bad->first).node()->source(),
                     formatted("bad value for {}: it must be {}", bad->first, bad->second));
  }
  return config;
}

Result<Config> load_config(const std::string& file, Strings& remarks) {
  const auto text = os::read_file(file);
  if (!text)
    return fail(Code::kUsage, "{}", os::cannot("read the configuration", file).value().message);
  auto config = parse_config(*text, file);
  if (!config) return config;
  const auto look_up = [&](const std::string& name, const char* what, auto find, auto& ids) {
    if (const auto id = find(name)) {
      ids[name] = *id;
    } else {
      remarks.push_back(formatted("{} names the {} {}, which does not exist; fix that, and reload",
                                  file, what, quoted_value(name)));
    }
  };
  for (const auto& [name, own] : config->user_limits)
    look_up(name, "user", find_user, config->user_ids);
  for (const auto& [name, own] : config->group_limits)
    look_up(name, "group", find_group, config->group_ids);
  for (const std::string& name : config->allowed_users)
    look_up(name, "user", find_user, config->user_ids);
  for (const auto& [key, time] :
       {std::pair{"logs.keep", config->keep_logs}, {"history.keep", config->keep_history}}) {
    if (time && *time >= std::chrono::minutes(1) && *time < std::chrono::hours(1))
      remarks.push_back(formatted(R"({} keeps only {} minutes; for months, write it like "180d")",
                                  key, std::chrono::floor<std::chrono::minutes>(*time).count()));
  }
  config->file = file;
  if (!config->admin_group.empty())
    look_up(config->admin_group, "group", find_group, config->group_ids);
  return config;
}

}  // namespace gl::daemon
