#pragma once

// Reads and writes any struct that lists its members in a `fields(io, value)` function. For the
// codec alone: it includes a header that is slow to compile.

#include <nlohmann/json.hpp>

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/text.h"
#include "core/units.h"

namespace gl::protocol {

using Json = nlohmann::ordered_json;

template <typename T, template <typename...> class Template>
inline constexpr bool kIsA = false;
template <template <typename...> class Template, typename... Args>
inline constexpr bool kIsA<Template<Args...>, Template> = true;

class FieldWriter {
 public:
  explicit FieldWriter(Json& object) : object_(object) {}

  template <typename T>
  void operator()(const char* key, const T& value) {
    object_[key] = convert(value);
  }

  template <typename T>
  void add_members(const T& value) {
    // One `fields` function serves both directions, so it takes a mutable value.
    fields(*this, const_cast<T&>(value));
  }

 private:
  template <typename T>
  static Json convert(const T& value) {
    if constexpr (kIsA<T, std::optional>) {
      return value ? convert(*value) : Json();
    } else if constexpr (kIsA<T, std::vector>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(convert(item));
      return list;
    } else if constexpr (std::is_same_v<T, Duration>) {
      return static_cast<double>(value.count()) / 1000;
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string> ||
                         kIsA<T, std::map>) {
      return Json(value);
    } else {
      Json object = Json::object();
      FieldWriter(object).add_members(value);
      return object;
    }
  }

  Json& object_;
};

/// A member that is missing or null keeps its default.
class FieldReader {
 public:
  // Lookups in an ordered object are linear, which a sender could exploit.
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
    return convert(json, value.emplace());
  }

  template <typename T>
  static bool convert(const Input& json, std::vector<T>& list) {
    if (!json.is_array()) return false;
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
    if (json.is_string()) text = json.get<std::string>();
    return json.is_string();
  }

  static bool convert(const Input& json, bool& flag) {
    if (json.is_boolean()) flag = json.get<bool>();
    return json.is_boolean();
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
