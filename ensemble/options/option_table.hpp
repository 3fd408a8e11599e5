// The one list of the options. The command, TOML, Python, `Stack` and the typed settings all take them from it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>
#include <variant>

#include <manyfit/options.hpp>
#include <manyfit/stack.hpp>

#include "ensemble/options/settings.hpp"

namespace manyfit {

/// What an option has a say in. Warm starts, checkpoints, `merge` and searches each treat these differently.
enum class Decides : uint8_t {
  columns,     ///< which columns are features, and their types
  network,     ///< a member's layers
  trajectory,  ///< what a member's moments and its place in the schedule mean
  member,      ///< anything else in what a member with a given id becomes
  search,      ///< only a sweep takes it
  run          ///< which members are trained, where, and for how long a time
};

struct Resolved : MemberSettings, RunSettings, SearchSettings, TableSettings {};

/// Gives `to` the value that an option has for member `id`, if it has one.
template <class From, class To>
void convert(const From& from, int id, To& to) {
  if constexpr (std::is_same_v<From, To> || std::is_arithmetic_v<From>) {
    to = from;
  } else if constexpr (requires { from.values(); }) {
    if (from) convert(from[id], id, to);
  } else if constexpr (requires { from.has_value(); }) {
    if (from) convert(*from, id, to);
  } else if constexpr (std::is_enum_v<To>) {
    to = parse_choice<To>("an option", from);
  } else {
    convert(from, id, to.emplace());
  }
}

/// Where an option is kept: in Options, in any typed settings, and in StackOptions if a Stack takes it.
struct Fields {
  template <class... Types>
  using FieldOf = std::variant<Types Options::*...>;

  // NOLINTNEXTLINE(google-explicit-constructor): most rows have only this
  Fields(auto Options::*given) : option(given) {}

  template <class Given, class Typed, class Settings>
  Fields(Given Options::*given, Typed Settings::*typed) : option(given) {
    resolve = [=](const Options& from, int id, Resolved& to) { convert(from.*given, id, to.*typed); };
    if constexpr (std::is_same_v<Given, PerMember<std::string>>) {
      fill = [=](Options& to) { to.*given = name_of(Settings().*typed); };
    } else if constexpr (requires(Given own) { own.values(); }) {
      fill = [=](Options& to) { to.*given = Settings().*typed; };
    }
  }

  template <class Given, class Typed, class Settings, class OfStack>
  Fields(Given Options::*given, Typed Settings::*typed, OfStack StackOptions::*of_stack) : Fields(given, typed) {
    from_stack = [=](const StackOptions& from, Options& to) { to.*given = from.*of_stack; };
    to_stack = [=](const Options& from, StackOptions& to) { convert(from.*given, 0, to.*of_stack); };
  }

  FieldOf<bool, int, uint64_t, std::string, std::vector<std::string>, std::vector<double>, std::vector<int64_t>,
          std::optional<bool>, std::optional<int>, std::optional<double>, std::optional<std::string>,
          std::filesystem::path, HeldOut, std::vector<Vary>, PerMember<int>, PerMember<double>, PerMember<std::string>,
          PerMember<Widths>>
      option;
  std::function<void(const Options&, int id, Resolved&)> resolve;
  std::function<void(Options&)> fill;  ///< with the default of an option that is held per member
  std::function<void(const StackOptions&, Options&)> from_stack;
  std::function<void(const Options&, StackOptions&)> to_stack;
};

/// The values that a number may have. Neither NaN nor infinity is ever among them.
struct Limits {
  double least = 0;
  double most = std::numeric_limits<double>::max();
  const char* in_words = "0 or more";
};

struct OptionRow {
  std::string_view name;
  Fields fields;
  Decides decides;
  std::string_view placeholder;
  std::string_view help;
  Limits limits{};
  Names choices{};
  std::string (*canonical)(std::string_view) = nullptr;  ///< checks a text, and spells it the usual way
  std::string_view group{};
};

std::span<const OptionRow> option_table();

}  // namespace manyfit
