#pragma once

// Reads and writes any struct that lists its members in a `fields(io, value)` function. For the
// codec alone: it includes a header that is slow to compile.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "protocol/codec.h"

namespace gl::protocol {

template <typename T, template <typename...> class Template>
inline constexpr bool kIsA = false;
template <template <typename...> class Template, typename... Args>
inline constexpr bool kIsA<Template<Args...>, Template> = true;

/// What to do with text that is not UTF-8, which JSON cannot carry.
enum class BadText {
  kReplace,  ///< For people.
  kAsBytes,  ///< For arguments and variables, which must arrive as they were: a list of numbers.
};

/// Writes straight into a string: building a document first is ten times slower for a long queue.
class FieldWriter {
 public:
  static constexpr bool kReads = false;

  /// Opens an object.
  FieldWriter(std::string& out, BadText bad_text) : out_(out), bad_text_(bad_text) { out_ += '{'; }
  void close() { out_ += '}'; }

  template <typename T>
  void operator()(std::string_view key, const T& value) {
    if (out_.back() != '{') out_ += ',';
    out_ += '"';
    out_ += key;
    out_ += "\":";
    write(value);
  }

  template <typename T>
  void add_members(const T& value) {
    // One `fields` function serves both directions, so it takes a mutable value.
    fields(*this, const_cast<T&>(value));
  }

 private:
  template <typename Item>
  void write_item(const Item& item) {
    if (out_.back() != '[') out_ += ',';
    write(item);
  }

  template <typename Items>
  void write_list(const Items& items) {
    out_ += '[';
    for (const auto& item : items) write_item(item);
    out_ += ']';
  }

  void write_text(std::string_view text) {
    const bool ascii =
        std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; });
    const std::string valid = ascii ? "" : as_utf8(text);
    if (!ascii && bad_text_ == BadText::kAsBytes && valid != text) {
      return write_list(std::vector<uint8_t>(text.begin(), text.end()));
    }
    out_ += '"';
    for (std::string_view rest = ascii ? text : valid; !rest.empty(); rest.remove_prefix(1)) {
      const auto* special = std::find_if(rest.begin(), rest.end(), [](unsigned char c) {
        return c < ' ' || c == '"' || c == '\\';
      });
      out_.append(rest.data(), special - rest.begin());
      if (special == rest.end()) break;
      rest.remove_prefix(special - rest.begin());
      if (*special == '\t') {
        out_ += "\\t";
      } else if (*special < ' ') {
        out_ += formatted("\\u{:04x}", static_cast<int>(*special));
      } else {
        out_.append(1, '\\').push_back(*special);
      }
    }
    out_ += '"';
  }

  template <typename T>
  void write(const T& value) {
    if constexpr (kIsA<T, std::optional>) {
      if (value) return write(*value);
      out_ += "null";
    } else if constexpr (kIsA<T, std::vector>) {
      write_list(value);
    } else if constexpr (std::is_same_v<T, bool>) {
      out_ += value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      out_ += std::to_string(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      out_ += formatted("{:.6f}", value);
    } else if constexpr (std::is_same_v<T, Duration>) {
      const auto [seconds, ms] = std::lldiv(std::abs(value.count()), 1000);
      out_ += formatted("{}{}.{:03}", value.count() < 0 ? "-" : "", seconds, ms);
    } else if constexpr (std::is_enum_v<T>) {
      write_text(name_of(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_text(value);
    } else if constexpr (kIsA<T, std::map>) {
      FieldWriter inner(out_, bad_text_);
      for (const auto& [key, item] : value) inner(key, item);
      inner.close();
    } else if constexpr (kIsA<T, Stream>) {
      out_ += '[';
      value.produce([this](const auto& item) { write_item(item); });
      out_ += ']';
    } else {
      FieldWriter inner(out_, bad_text_);
      inner.add_members(value);
      inner.close();
    }
  }

  std::string& out_;
  BadText bad_text_;
};

/// A member that is missing or null keeps its default.
class FieldReader {
 public:
  static constexpr bool kReads = true;
  using Input = nlohmann::json;

  explicit FieldReader(const Input& object) : object_(object) {}

  template <typename T>
  void operator()(const char* key, T& value) {
    const auto found = object_.find(key);
    if (found != object_.end() && !found->is_null() && !convert(*found, value) && !bad_field_) {
      bad_field_ = key;
    }
  }

  /// The first field that had the wrong type or was out of range.
  [[nodiscard]] const std::optional<std::string>& bad_field() const { return bad_field_; }

 private:
  template <typename T>
  static bool convert(const Input& json, std::optional<T>& value) {
    return json.is_null() || convert(json, value.emplace());
  }

  template <typename T>
  static bool convert(const Input& json, std::vector<T>& list) {
    if (!json.is_array()) return false;
    list.reserve(json.size());
    for (const Input& item : json) {
      if (!convert(item, list.emplace_back())) return false;
    }
    return true;
  }

  static bool convert(const Input& json, std::map<std::string, std::string>& table) {
    if (!json.is_object()) return false;
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (!convert(item.value(), table[item.key()])) return false;
    }
    return true;
  }

  static bool convert(const Input& json, std::string& text) {
    if (json.is_string()) {
      text = json.get<std::string>();
      return true;
    }
    std::vector<uint8_t> bytes;
    if (!convert(json, bytes)) return false;
    text.assign(bytes.begin(), bytes.end());
    return true;
  }

  static bool convert(const Input& json, bool& flag) {
    if (json.is_boolean()) flag = json.get<bool>();
    return json.is_boolean();
  }

  static bool convert(const Input& json, double& number) {
    if (json.is_number()) number = json.get<double>();
    return json.is_number();
  }

  static bool convert(const Input& json, Duration& duration) {
    if (!json.is_number() || std::abs(json.get<double>()) > 1e12) return false;
    duration = Duration(std::llround(json.get<double>() * 1000));
    return true;
  }

  template <typename T>
  static bool convert(const Input& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      const bool fits = json.is_number_unsigned()
                            ? std::in_range<T>(json.get<uint64_t>())
                            : json.is_number_integer() && std::in_range<T>(json.get<int64_t>());
      if (fits) value = json.get<T>();
      return fits;
    } else if constexpr (std::is_enum_v<T>) {
      const auto known = json.is_string() ? from_name<T>(json.get<std::string>()) : std::nullopt;
      if (known) value = *known;
      // A later release may have error codes that this one lacks.
      return known || (std::is_same_v<T, Code> && json.is_string());
    } else {
      if (!json.is_object()) return false;
      FieldReader reader(json);
      fields(reader, value);
      return !reader.bad_field();
    }
  }

  const Input& object_;
  std::optional<std::string> bad_field_;
};

}  // namespace gl::protocol
