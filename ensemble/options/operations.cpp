#include "ensemble/options/operations.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>

#include "ensemble/options/networks.hpp"
#include "ensemble/options/option_text.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

using detail::flag_of;
using detail::OptionDescription;
using detail::OptionType;

/// Checks one option against its row, whatever its type.
struct Check {
  const OptionRow& row;

  void operator()(double number) const {
    if (number >= row.limits.least && number <= row.limits.most) return;
    refuse("{} must be {}, not {}.", setting(row.name), row.limits.in_words, number);
  }
  void operator()(std::integral auto number) const { (*this)(static_cast<double>(number)); }
  void operator()(std::string& text) const {
    if (!row.choices.empty()) text = row.choices[find_choice(setting(row.name), text, row.choices)];
    if (row.canonical != nullptr) text = row.canonical(text);
  }
  void operator()(HeldOut& rows) const { (*this)(rows.fraction); }
  void operator()(std::filesystem::path& /*path*/) const {}
  void operator()(Vary& /*vary*/) const {}  // the search's space checks it
  template <class T>
  void operator()(std::optional<T>& value) const {
    if (value) (*this)(*value);
  }
  template <class T>
  void operator()(std::vector<T>& values) const {
    for (T& value : values) (*this)(value);
  }
  template <class T>
  void operator()(PerMember<T>& given) const {
    std::vector<T> values = given.values();
    (*this)(values);
    given = std::move(values);
  }
};

/// An option as text; empty if it has not been given.
struct Spell {
  std::string operator()(bool flag) const { return flag ? "true" : ""; }
  std::string operator()(std::optional<bool> flag) const { return flag ? fmt::format("{}", *flag) : ""; }
  std::string operator()(int value) const { return std::to_string(value); }
  std::string operator()(uint64_t value) const { return std::to_string(value); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const std::filesystem::path& path) const { return path.string(); }
  std::string operator()(const HeldOut& rows) const {
    return rows.fraction ? to_string(*rows.fraction) : rows.file.string();
  }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    return fmt::format("{}", fmt::join(values, ","));
  }
  std::string operator()(const std::vector<std::string>& names) const { return spell_names(names); }
  std::string operator()(const std::vector<Vary>& varied) const {
    std::string text;
    for (const auto& [name, values] : varied) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, values);
    return text;
  }
  template <class T>
  std::string operator()(const std::optional<T>& value) const {
    return value ? to_string(Setting(*value)) : "";
  }
  template <class T>
  std::string operator()(const PerMember<T>& given) const {
    const auto values = collect<std::string>(given.values(), [](const T& value) { return to_string(Setting(value)); });
    return fmt::format("{}", fmt::join(values, "/"));
  }
};

/// Fills in what an option's C++ type says of it.
struct Describe {
  OptionDescription& option;

  void operator()(bool /*flag*/) const { option.type = OptionType::flag; }
  void operator()(std::integral auto /*number*/) const { option.type = OptionType::whole; }
  void operator()(double /*number*/) const { option.type = OptionType::number; }
  void operator()(const std::string& /*text*/) const { option.type = OptionType::text; }
  void operator()(const std::filesystem::path& /*path*/) const { option.type = OptionType::path; }
  void operator()(const Widths& /*widths*/) const { option.type = OptionType::widths; }
  void operator()(const HeldOut& /*rows*/) const { option.type = OptionType::held_out; }
  void operator()(const std::vector<Vary>& /*varied*/) const { option.type = OptionType::vary; }
  template <class T>
  void operator()(const std::optional<T>& /*value*/) const {
    (*this)(T{});
  }
  template <class T>
  void operator()(const std::vector<T>& /*values*/) const {
    option.list = true;
    (*this)(T{});
  }
  template <class T>
  void operator()(const PerMember<T>& /*setting*/) const {
    option.per_member = true;
    (*this)(T{});
  }
};

const OptionRow& row_named(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '-', '_');
  const auto row = std::ranges::find(option_table(), key, &OptionRow::name);
  if (row != option_table().end()) return *row;
  const auto names = collect<std::string_view>(option_table(), &OptionRow::name);
  const std::string ours = detail::option_known_elsewhere_as(key);
  refuse("There is no option called '{}'.{}", name, suggest(ours.empty() ? name : ours, names));
}

/// Calls `use(name, setting)` for each option that is held per member and has been given.
void for_each_setting(const Options& options, const auto& use) {
  for (const OptionRow& row : option_table()) {
    std::visit(
        [&](auto field) {
          if constexpr (requires { (options.*field).values(); }) {
            if (options.*field) use(std::string(row.name), options.*field);
          }
        },
        row.fields.option);
  }
}

/// Unless it has been given, or none of the optimizers has a default of its own.
void fill_by_optimizer(PerMember<double>& option, const PerMember<std::string>& optimizers,
                       const std::map<std::string, double>& own, double usual) {
  const auto has_own = [&](const std::string& name) { return own.contains(name); };
  if (option || std::ranges::none_of(optimizers.values(), has_own)) return;
  option = collect<double>(optimizers.values(),
                           [&](const std::string& name) { return has_own(name) ? own.at(name) : usual; });
}

}  // namespace

void Options::set(std::string_view name, std::string_view value) {
  const OptionRow& row = row_named(name);
  std::visit(
      [&](auto field) {
        auto parsed = this->*field;
        parse(setting(row.name), value, parsed);
        Check{row}(parsed);
        this->*field = std::move(parsed);
      },
      row.fields.option);
  internal.members_alike |= row.name == "first_id";
}

std::string Options::get(std::string_view name) const {
  return std::visit([&](auto field) { return Spell{}(this->*field); }, row_named(name).fields.option);
}

std::vector<OptionDescription> detail::describe_options() {
  const Options defaults;
  std::vector<OptionDescription> all;
  for (const OptionRow& row : option_table()) {
    OptionDescription option{std::string(row.name), std::string(row.group), std::string(row.placeholder),
                             spell_settings(row.help)};
    if (!row.choices.empty()) option.help += ": " + list_choices(row.choices);
    option.has_commas = row.placeholder.ends_with("[,...]");
    option.names_columns = row.placeholder.starts_with("COLUMN");
    option.for_sweep = row.decides == Decides::search;
    option.choices = {row.choices.begin(), row.choices.end()};
    std::visit([&](auto field) { Describe{option}(defaults.*field); }, row.fields.option);
    all.push_back(std::move(option));
  }
  return all;
}

Decides decided_by(std::string_view name) { return row_named(name).decides; }

std::vector<std::string> options_deciding(Decides what) {
  const auto decides_it = [&](const OptionRow& row) { return row.decides == what; };
  return collect_if<std::string>(option_table(), decides_it, &OptionRow::name);
}

Options checked(Options options) {
  for (const OptionRow& row : option_table())
    std::visit([&](auto field) { Check{row}(options.*field); }, row.fields.option);
  return options;
}

Resolved resolve(const Options& options, int id) {
  Resolved resolved;
  for (const OptionRow& row : option_table()) {
    if (row.fields.resolve) row.fields.resolve(options, id, resolved);
  }
  return resolved;
}

void fill_defaults(Options& options) {
  // Where PyTorch's RMSprop and Nadam have other defaults than the plain recipe.
  const MemberSettings usual;
  fill_by_optimizer(options.lr, options.optimizer, {{"rmsprop", 0.01}, {"nadam", 0.002}}, usual.lr);
  fill_by_optimizer(options.momentum, options.optimizer, {{"rmsprop", 0}}, usual.momentum);
  fill_by_optimizer(options.beta2, options.optimizer, {{"rmsprop", 0.99}}, usual.beta2);
  const auto given = list_lengths(options);
  const bool is_perceptron = named_networks(options).empty();
  for (const OptionRow& row : option_table()) {
    if (!is_perceptron && shapes_perceptron(row.name)) continue;
    if (row.fields.fill && !given.contains(std::string(row.name))) row.fields.fill(options);
  }
}

Options options_of(const StackOptions& stack) {
  Options options{.members = stack.members};
  for (const OptionRow& row : option_table()) {
    if (row.fields.from_stack) row.fields.from_stack(stack, options);
  }
  return options;
}

StackOptions detail::stack_options(const Options& options) {
  StackOptions stack{.members = options.members.value_or(1)};
  for (const OptionRow& row : option_table()) {
    if (row.fields.to_stack) row.fields.to_stack(options, stack);
  }
  return stack;
}

Spelling spelled(const Options& options) {
  const Options defaults;
  Spelling all;
  for (const OptionRow& row : option_table()) {
    const auto spell = [&](const Options& of) {
      return std::visit([&](auto field) { return Spell{}(of.*field); }, row.fields.option);
    };
    if (spell(options) != spell(defaults)) all.emplace(row.name, spell(options));
  }
  return all;
}

void add_newer_options(Spelling& stored) {
  stored.try_emplace("average", "0");
  if (stored.contains("periodic")) stored.try_emplace("frequency", "4");
}

std::string spell_switch(std::string_view name, std::string_view value) {
  return flag_of(name) + (value == "false" ? "=false" : "");
}

std::vector<std::string> to_arguments(const Options& options) {
  const Spelling all = spelled(options);
  std::vector<std::string> arguments;
  for (const OptionRow& row : option_table()) {
    const auto given = all.find(std::string(row.name));
    if (given == all.end()) continue;
    arguments.push_back(row.placeholder.empty() ? spell_switch(row.name, given->second) : flag_of(row.name));
    if (!row.placeholder.empty()) arguments.push_back(given->second);
  }
  return arguments;
}

Spelling defining_options(const Options& options) {
  Spelling all = spelled(options);
  for (const std::string& name : options_deciding(Decides::run)) all.erase(name);
  return all;
}

std::string first_difference(const Spelling& was, const Spelling& is) {
  const auto value = [](const Spelling& of, const std::string& name) {
    return of.contains(name) ? of.at(name) : "not given";
  };
  for (const OptionRow& row : option_table()) {
    const std::string name(row.name);
    if (value(was, name) != value(is, name))
      return fmt::format("{} was {}, and is now {}", setting(name), value(was, name), value(is, name));
  }
  return "";
}

Options without_sweep(Options options) {
  for (const OptionRow& row : option_table()) {
    if (row.decides == Decides::search)
      std::visit([&](auto field) { options.*field = Options().*field; }, row.fields.option);
  }
  return options;
}

Settings settings_of(const Options& options, int id) {
  Settings settings;
  for_each_setting(options, [&](const std::string& name, const auto& given) { settings[name] = given[id]; });
  return settings;
}

std::map<std::string, size_t> list_lengths(const Options& options) {
  std::map<std::string, size_t> lengths;
  for_each_setting(options, [&](const std::string& name, const auto& given) { lengths[name] = given.values().size(); });
  return lengths;
}

}  // namespace manyfit
