#include "ensemble/options/option_table.hpp"

#include <algorithm>
#include <limits>
#include <variant>

#include <fmt/ranges.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/task.hpp>

#include "ensemble/model/metric_names.hpp"
#include "ensemble/model/model.hpp"
#include "ensemble/options/division.hpp"
#include "ensemble/options/option_text.hpp"
#include "ensemble/options/recipe.hpp"
#include "lib/core/fail.hpp"
#include "lib/engine/backend.hpp"

namespace manyfit {
namespace {

using detail::flag_of;
using detail::OptionDescription;
using detail::OptionType;

/// The values that a number may have. Neither NaN nor infinity is ever among them.
struct Range {
  double least = 0;
  double most = std::numeric_limits<double>::max();
  const char* in_words = "0 or more";
};

constexpr Range kPositive{1e-30, std::numeric_limits<double>::max(), "above 0"};
constexpr Range kFromOne{1, std::numeric_limits<double>::max(), "1 or more"};
constexpr Range kUpTo1024{0, 1024, "from 0 to 1024"};
constexpr Range kOneTo1000{1, 1000, "from 1 to 1000"};
constexpr Range kShare{0, 1, "from 0 to 1"};
constexpr Range kFraction{0, 1 - 1e-9, "from 0 to below 1"};
static_assert(Model::kMaxMembers == 500'000 && Model::kMaxTrials == 20'000 && Model::kMaxFolds == 10'000 &&
              Network::kMaxWidth == 1'048'576);
constexpr Range kTrials{1, Model::kMaxTrials, "from 1 to 20000"};
constexpr Range kFolds{2, Model::kMaxFolds, "from 2 to 10000"};
constexpr Range kMembers{1, Model::kMaxMembers, "from 1 to 500000"};
constexpr Range kWidth{1, Network::kMaxWidth, "from 1 to 1048576, or none for a linear model"};

template <class... Types>
using FieldOf = std::variant<Types Options::*...>;
using Field =
    FieldOf<bool, int, uint64_t, std::string, std::vector<std::string>, std::vector<double>, std::optional<bool>,
            std::optional<int>, std::optional<double>, std::optional<std::string>, std::filesystem::path, HeldOut,
            std::vector<Vary>, PerMember<int>, PerMember<double>, PerMember<std::string>, PerMember<Widths>>;

struct Entry {
  std::string_view name;
  Field field;
  Decides decides;
  std::string_view value;
  std::string_view help;
  Range range{};
  Names choices{};
};

template <class Enum>
Entry choice(std::string_view name, Field field, Decides decides, std::string_view help) {
  return {name, field, decides, "NAME", help, {}, names_of(Enum{})};
}

struct Group {
  std::string_view title;
  std::vector<Entry> entries;
};

const std::vector<Group>& groups() {
  using O = Options;
  using enum Decides;
  static const std::vector<Group> kGroups{
      {"Data",
       {{"target", &O::target, member, "COLUMN[,...]", "What to predict"},
        {"ignore", &O::ignore, columns, "COLUMN[,...]", "Columns to leave out"},
        {"categorical", &O::categorical, columns, "COLUMN[,...]", "Columns to treat as categories, whatever they hold"},
        {"weight", &O::weight, member, "COLUMN", "How much each row counts, in training and in the metrics"},
        {"class_weight", &O::class_weight, member, "balanced|CLASS=W[,...]", "How much each class counts in training"},
        {"offset", &O::offset, member, "COLUMN",
         "The logarithm of each row's exposure, for poisson, gamma and tweedie"},
        {"exposure", &O::exposure, member, "COLUMN",
         "The same without the logarithm: the prediction is proportional to it"},
        choice<Task>("task", &O::task, member, "By default the loss or the target decides"),
        choice<Scale>("scale", &O::scale, member, "How inputs and targets are centred and scaled")}},
      {"Members",
       {{"members", &O::members, run, "N",
         "Networks to train (default 8, or one for each fold). In a sweep, for each trial and fold (default 1)",
         kMembers},
        {"seed", &O::seed, member, "S", "With a member's id, it fixes all that is random (default 0)"},
        {"first_id",
         &O::first_id,
         run,
         "K",
         "Members get the ids K to K+N-1 (default 0)",
         {0, 2e9, "from 0 to 2000000000"}},
        {"bootstrap", &O::bootstrap, member, "",
         "Each member draws its rows with replacement, and validates on those left out"},
        {"init", &O::init, member, "MODEL", "Start from this model's weights, with its networks and preprocessing"}}},
      {"Network",
       {choice<Recipe>("recipe", &O::recipe, member, "The defaults of the options below"),
        {"hidden", &O::hidden, network, "W[,...]", "Widths of the hidden layers, or none", kWidth},
        choice<Activation>("activation", &O::activation, network, "Of the hidden layers"),
        {"dropout", &O::dropout, member, "RATE", "Share of hidden units dropped in training", kFraction},
        {"dropout_fade", &O::dropout_fade, member, "SHARE", "Dropout falls to zero over this last share of training",
         kShare},
        choice<Norm>("norm", &O::norm, network, "Normalisation of the hidden layers"),
        choice<Block>("block", &O::block, network, "What each width of --hidden makes"),
        {"periodic", &O::periodic, network, "WAVES", "Embed each number in this many learned cosines; 0 is none",
         kUpTo1024},
        {"learned_scale",
         &O::learned_scale,
         network,
         "GAIN",
         "Learn a factor for each input, this many times faster than the weights; 0 is none",
         {0, 1e4, "from 0 to 10000"}},
        {"category_embedding", &O::category_embedding, member, "WIDTH",
         "Learn this many numbers for each category of a column that has over 8; 0 is one-hot", kUpTo1024}}},
      {"Loss",
       {choice<Loss>("loss", &O::loss, member, "By default the task decides"),
        {"quantiles",
         &O::quantiles,
         member,
         "LEVEL[,...]",
         "Of the quantile loss, which always has 0.5 too (default 0.1,0.5,0.9)",
         {1e-6, 1 - 1e-6, "from 0.000001 to 0.999999"}},
        {"huber_delta",
         &O::huber_delta,
         member,
         "X",
         "Where huber turns linear, in units of the scaled target (default 1)",
         {1e-30, 1e30, "from 1e-30 to 1e30"}},
        {"tweedie_power",
         &O::tweedie_power,
         member,
         "P",
         "The variance grows as the mean to this power (default 1.5)",
         {1.001, 1.999, "from 1.001 to 1.999 (for 1 use --loss poisson, and for 2 --loss gamma)"}},
        {"label_smoothing", &O::label_smoothing, member, "SHARE", "Of a label's weight, spread over all classes",
         kFraction}}},
      {"Optimizer",
       {choice<OptimizerKind>("optimizer", &O::optimizer, course, "As PyTorch defines them"),
        {"lr", &O::lr, member, "RATE",
         "Learning rate. Here and in its like, members take the values of a list A/B in turn"},
        {"weight_decay", &O::weight_decay, member, "RATE", "Decoupled with adamw; otherwise added to the gradient"},
        {"momentum", &O::momentum, member, "BETA", "Of sgd", kFraction},
        {"beta1", &O::beta1, member, "BETA", "Decay of Adam's first moment", kFraction},
        {"beta2", &O::beta2, member, "BETA", "Decay of Adam's second moment", kFraction},
        {"epsilon", &O::epsilon, member, "X", "Added to the root of Adam's second moment", kPositive},
        choice<ScheduleKind>("schedule", &O::schedule, member, "Of the learning rate"),
        {"warmup", &O::warmup, member, "EPOCHS", "The rate rises over this many epochs, or part of one"},
        {"decay_every", &O::decay_every, member, "EPOCHS", "Period of the step schedule; 0 is a third of the epochs"},
        {"decay_factor", &O::decay_factor, member, "X", "The step schedule multiplies the rate by this", kShare},
        {"clip", &O::clip, member, "NORM", "Largest norm of each member's gradient; 0 is no limit"},
        {"batch_size", &O::batch_size, member, "ROWS", "Rows of each step", kFromOne},
        {"epochs", &O::epochs, course, "E", "Passes over the training rows; 0 saves the initial weights"},
        {"no_shuffle", &O::no_shuffle, member, "", "Take the rows in the table's order"}}},
      {"Validation",
       {{"valid", &O::valid, member, "FILE|FRACTION", "Validation rows; 0 is none", kFraction},
        {"folds", &O::folds, member, "K", "Cross-validate: a member validates on fold id mod K", kFolds},
        {"repeats", &O::repeats, member, "R", "Deal the folds this many times over", kOneTo1000},
        {"fold_column", &O::fold_column, member, "COLUMN", "Take each row's fold from this column"},
        {"group", &O::group, member, "COLUMN", "Rows with the same value here are held out together"},
        {"time_order", &O::time_order, member, "", "The rows are in time order: validate and test only on later ones"},
        {"time_column", &O::time_column, member, "COLUMN", "The same, by this column of numbers or dates"},
        {"patience", &O::patience, course, "EPOCHS",
         "Stop a member after this many epochs without a better validation loss, and keep its best weights; 0 is "
         "never"},
        {"refit", &O::refit, member, "",
         "After validation, train the saved members on all rows. In time order the tuned recipe does, unless this is "
         "set to false"},
        {"test", &O::test, member, "FILE|FRACTION", "Rows that are only scored, once, at the end", kFraction},
        {"calibration", &O::calibration, member, "FILE|FRACTION",
         "Rows that only calibrate predict --interval, which makes its guarantee exact", kFraction},
        {"temperature",
         &O::temperature,
         member,
         "T",
         "Divides the members' logits; 0 fits it, and each class's rate, on the validation rows",
         {0, 1000, "from 0 to 1000"}},
        {"oof", &O::oof, run, "FILE", "Write each row's prediction by the members that validated on it, as CSV"},
        {"time_limit", &O::time_limit, run, "SECONDS", "Stop then, and keep what has been learned", kPositive}}},
      {"Sweep",
       {{"vary", &O::vary, search, "NAME=VALUES",
         "A list 0.001/0.01 or 32/64,64, a range 0:0.3, or log:1e-4:1e-1; may be repeated"},
        choice<Search>("search", &O::search, search, "By default a grid for lists, and random otherwise"),
        {"trials", &O::trials, search, "T", "How many (default 32, or the whole grid)", kTrials},
        {"metric",
         &O::metric,
         search,
         "NAME",
         "What trials are ranked by (by default what the loss aims at)",
         {},
         metric_names()},
        choice<Keep>("keep", &O::keep, search, "The members that predict (default greedy)"),
        {"halving_factor",
         &O::halving_factor,
         search,
         "F",
         "Halving goes on with one trial in F, for F times the epochs (default 3)",
         {2, 100, "from 2 to 100"}},
        {"stages", &O::stages, search, "S",
         "Of pbt (default 10), or the most of halving (default 4: at first 1/27 of the epochs)", kOneTo1000}}},
      {"Where",
       {{"devices", &O::devices, run, "NAME[,...]", "auto, cpu, cuda, or names such as cuda:0,cuda:1"},
        choice<SplitBy>("split", &O::split, run, "What devices and MPI ranks share out"),
        {"per_device_batch", &O::per_device_batch, member, "ROWS",
         "With --split data, in place of --batch-size: the batch is this many rows for each device", kFromOne},
        choice<LrScaling>("lr_scaling", &O::lr_scaling, member,
                          "With --per-device-batch, how the rate grows with the devices"),
        {"accumulate", &O::accumulate, run, "K", "Take each batch in K passes, to save memory; the steps stay the same",
         kFromOne},
        choice<EngineKind>("engine", &O::engine, run, "fused keeps a member on chip, stacked steps all together"),
        choice<Precision>("precision", &O::precision, run, "Of the matrix products"),
        {"threads", &O::threads, run, "T", "CPU threads; 0 is one for each core", kUpTo1024},
        {"memory_limit", &O::memory_limit, run, "GB", "Train in waves that take at most this much", kPositive}}},
      {"Long runs",
       {{"checkpoint", &O::checkpoint, run, "FILE", "Keep all that is needed to go on here"},
        {"checkpoint_every", &O::checkpoint_every, run, "SECONDS",
         "How often (default 60); also when training ends or is stopped"},
        {"resume", &O::resume, run, "", "Go on from the checkpoint, or start if there is none yet"}}},
  };
  return kGroups;
}

const std::vector<Entry>& entries() {
  static const std::vector<Entry> kEntries = [] {
    std::vector<Entry> all;
    for (const Group& group : groups()) all.insert(all.end(), group.entries.begin(), group.entries.end());
    return all;
  }();
  return kEntries;
}

/// Checks one option against its entry, whatever its type.
struct Check {
  const Entry& entry;

  void operator()(double number) const {
    if (number >= entry.range.least && number <= entry.range.most) return;
    refuse("{} must be {}, not {}.", flag_of(entry.name), entry.range.in_words, number);
  }
  void operator()(std::integral auto number) const { (*this)(static_cast<double>(number)); }
  void operator()(std::string& text) const {
    if (!entry.choices.empty()) text = entry.choices[find_choice(flag_of(entry.name), text, entry.choices)];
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
  void operator()(PerMember<T>& setting) const {
    std::vector<T> values = setting.values();
    (*this)(values);
    setting = std::move(values);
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
  std::string operator()(const PerMember<T>& setting) const {
    std::vector<std::string> values;
    for (const T& value : setting.values()) values.push_back(to_string(Setting(value)));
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

const Entry& entry_named(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '-', '_');
  const auto entry = std::ranges::find(entries(), key, &Entry::name);
  if (entry != entries().end()) return *entry;
  std::vector<std::string_view> names;
  for (const Entry& known : entries()) names.push_back(known.name);
  const std::string ours = detail::option_known_elsewhere_as(key);
  refuse("There is no option called '{}'.{}", name, suggest(ours.empty() ? name : ours, names));
}

/// Calls `use(name, setting)` for each option that is held per member and has been given.
void for_each_setting(const Options& options, const auto& use) {
  for (const Entry& entry : entries()) {
    std::visit(
        [&](auto field) {
          if constexpr (requires { (options.*field).values(); }) {
            if (options.*field) use(std::string(entry.name), options.*field);
          }
        },
        entry.field);
  }
}

}  // namespace

void Options::set(std::string_view name, std::string_view value) {
  const Entry& entry = entry_named(name);
  std::visit(
      [&](auto field) {
        auto parsed = this->*field;
        parse(flag_of(entry.name), value, parsed);
        Check{entry}(parsed);
        this->*field = std::move(parsed);
      },
      entry.field);
}

std::string Options::get(std::string_view name) const {
  return std::visit([&](auto field) { return Spell{}(this->*field); }, entry_named(name).field);
}

std::vector<OptionDescription> detail::describe_options() {
  const Options defaults;
  std::vector<OptionDescription> all;
  for (const Group& group : groups()) {
    for (const Entry& entry : group.entries) {
      OptionDescription option{std::string(entry.name), std::string(group.title), std::string(entry.value),
                               std::string(entry.help)};
      if (!entry.choices.empty()) option.help += ": " + list_choices(entry.choices);
      option.has_commas = entry.value.ends_with("[,...]");
      option.names_columns = entry.value.starts_with("COLUMN");
      option.for_sweep = entry.decides == Decides::search;
      option.choices = {entry.choices.begin(), entry.choices.end()};
      std::visit([&](auto field) { Describe{option}(defaults.*field); }, entry.field);
      all.push_back(std::move(option));
    }
  }
  return all;
}

Decides decided_by(std::string_view name) { return entry_named(name).decides; }

std::vector<std::string> options_deciding(Decides what) {
  std::vector<std::string> names;
  for (const Entry& entry : entries()) {
    if (entry.decides == what) names.emplace_back(entry.name);
  }
  return names;
}

Options checked(Options options) {
  for (const Entry& entry : entries()) std::visit([&](auto field) { Check{entry}(options.*field); }, entry.field);
  return options;
}

Spelling spelled(const Options& options) {
  const Options defaults;
  Spelling all;
  for (const Entry& entry : entries()) {
    const auto spell = [&](const Options& of) {
      return std::visit([&](auto field) { return Spell{}(of.*field); }, entry.field);
    };
    if (spell(options) != spell(defaults)) all.emplace(entry.name, spell(options));
  }
  return all;
}

std::string spell_switch(std::string_view name, std::string_view value) {
  return flag_of(name) + (value == "false" ? "=false" : "");
}

std::vector<std::string> to_arguments(const Options& options) {
  const Spelling all = spelled(options);
  std::vector<std::string> arguments;
  for (const Entry& entry : entries()) {
    const auto given = all.find(std::string(entry.name));
    if (given == all.end()) continue;
    arguments.push_back(entry.value.empty() ? spell_switch(entry.name, given->second) : flag_of(entry.name));
    if (!entry.value.empty()) arguments.push_back(given->second);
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
  for (const Entry& entry : entries()) {
    const std::string name(entry.name);
    if (value(was, name) != value(is, name))
      return fmt::format("{} was {}, and is now {}", flag_of(name), value(was, name), value(is, name));
  }
  return "";
}

Options without_sweep(Options options) {
  for (const Entry& entry : entries()) {
    if (entry.decides == Decides::search)
      std::visit([&](auto field) { options.*field = Options().*field; }, entry.field);
  }
  return options;
}

Settings settings_of(const Options& options, int id) {
  Settings settings;
  for_each_setting(options, [&](const std::string& name, const auto& setting) { settings[name] = setting[id]; });
  return settings;
}

std::map<std::string, size_t> list_lengths(const Options& options) {
  std::map<std::string, size_t> lengths;
  for_each_setting(options,
                   [&](const std::string& name, const auto& setting) { lengths[name] = setting.values().size(); });
  return lengths;
}

}  // namespace manyfit
