// A record names its stored fields once, in a function that takes a JsonWriter or a JsonReader, so that the two cannot
// disagree. What is read may be damaged: whoever opened the file puts its name before what is refused here.
#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include <nlohmann/json.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"

namespace manyfit {

using Json = nlohmann::json;

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) refuse("{}.", otherwise);
}

/// The JSON library would wrap or cut any other number to fit.
template <class T>
T count_from(const Json& json) {
  require(json.is_number_unsigned() && std::in_range<T>(json.get<uint64_t>()),
          "a count is not a whole number in range");
  return json.get<T>();
}

/// Copying a JSON value recurses into it, so the depth is bounded before anything is parsed.
inline Json parse_untrusted(std::string_view text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) continue;
    if (text[i] == ']' || text[i] == '}') --depth;
    if (text[i] == '[' || text[i] == '{') require(++depth <= kDeepest, "its metadata is nested too deeply");
  }
  return Json::parse(text);
}

template <class T>
constexpr bool kIsCount = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// Choices are stored by name. An empty optional is left out, and so is a value that is not `present`.
struct JsonWriter {
  Json& json;

  template <class T>
  void field(const char* key, const T& value) const {
    if constexpr (requires { value.has_value(); }) {
      if (value) json[key] = *value;
    } else {
      json[key] = static_cast<std::conditional_t<kIsCount<T>, uint64_t, const T&>>(value);
    }
  }
  void field_if(bool present, const char* key, const auto& value) const {
    if (present) field(key, value);
  }
  void choice(const char* key, auto value) const { json[key] = name_of(value); }
  void choice_if(bool present, const char* key, auto value) const {
    if (present) choice(key, value);
  }
};

struct JsonReader {
  const Json& json;

  template <class T>
  void field(const char* key, T& value) const {
    if constexpr (requires { value.has_value(); }) {
      if (json.contains(key)) field(key, value.emplace());
    } else if constexpr (kIsCount<T>) {
      value = count_from<T>(json.at(key));
    } else {
      json.at(key).get_to(value);
    }
  }
  void field_if(bool /*present*/, const char* key, auto& value) const {
    if (json.contains(key)) field(key, value);
  }
  template <class Enum>
  void choice(const char* key, Enum& value) const {
    value = parse_choice<Enum>(key, json.at(key).get<std::string>());
  }
  void choice_if(bool /*present*/, const char* key, auto& value) const {
    if (json.contains(key)) choice(key, value);
  }
};

}  // namespace manyfit
