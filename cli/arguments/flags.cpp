#include "cli/arguments/flags.hpp"

#include <algorithm>
#include <charconv>

#include <fast_float/fast_float.h>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/error.hpp>

#include "cli/output/console.hpp"

namespace manyfit::cli {
namespace {

std::optional<bool> header_from(const Arguments& arguments) {
  const bool header = arguments.is_on("header");
  const bool no_header = arguments.is_on("no_header");
  if (header && no_header) throw InputError("Give --header or --no-header, not both.");
  return header || no_header ? std::optional(header) : std::nullopt;
}

std::optional<double> number_from(const Arguments& arguments, std::string_view flag, const std::string& expected) {
  if (!arguments.has(flag)) return std::nullopt;
  const std::string text = arguments.text(flag);
  const char* end = text.data() + text.size();
  double number = 0;
  if (text.empty() || fast_float::from_chars(text.data(), end, number).ptr != end)
    throw InputError(detail::flag_of(flag) + " takes " + expected + ", not '" + text + "'.");
  return number;
}

}  // namespace

std::vector<std::string> columns_from(const Arguments& arguments, std::string_view flag) {
  std::vector<std::string> names;
  for (const std::string& list : arguments.all(flag)) {
    Options parsed;
    parsed.set("target", list);
    names.insert(names.end(), parsed.target.begin(), parsed.target.end());
  }
  std::erase(names, "");
  return names;
}

std::optional<size_t> count_from(const Arguments& arguments, std::string_view flag) {
  if (!arguments.has(flag)) return std::nullopt;
  const std::string text = arguments.text(flag);
  const char* end = text.data() + text.size();
  uint32_t count = 0;
  if (const auto [stop, error] = std::from_chars(text.data(), end, count); error != std::errc() || stop != end)
    throw InputError(detail::flag_of(flag) + " takes a count such as 0 or 2, not '" + text + "'.");
  return count;
}

Flags concatenate(std::initializer_list<Flags> groups) {
  Flags flags;
  for (const Flags& group : groups) flags.insert(flags.end(), group.begin(), group.end());
  return flags;
}

Flags option_flags() {
  Flags flags;
  for (const detail::OptionDescription& option : detail::describe_options()) {
    const bool takes_columns = option.names_columns && option.list;
    flags.push_back({.name = option.name,
                     .group = option.group,
                     .value = option.value,
                     .help = option.help,
                     .letter = option.name == "members" ? 'n' : '\0',
                     .adds_up = takes_columns || option.type == detail::OptionType::vary,
                     .has_commas = option.has_commas,
                     .takes_columns = takes_columns});
  }
  return flags;
}

Flags option_flags(std::initializer_list<std::string_view> names) {
  Flags flags = option_flags();
  std::erase_if(flags, [&](const Flag& flag) { return std::ranges::find(names, flag.name) == names.end(); });
  return flags;
}

Options options_from(const Arguments& arguments) {
  Options options;
  for (const Flag& flag : option_flags()) {
    if (flag.takes_columns) continue;
    const auto values = arguments.all(flag.name);
    for (const std::string& value : flag.adds_up || values.empty() ? values : values.last(1))
      options.set(flag.name, value);
  }
  options.target = columns_from(arguments, "target");
  options.ignore = columns_from(arguments, "ignore");
  options.categorical = columns_from(arguments, "categorical");
  return options;
}

Flags reading_flags() {
  const std::string group = "Reading (each overrides a guess)";
  return {
      {"delimiter", group, "CHARACTER",
       "What separates the cells: one character, tab, space for runs of blanks, or none for one column"},
      {"decimal", group, "MARK", "The decimal mark: '.' or ','"},
      {"encoding", group, "NAME", "utf-8, utf-16le, windows-1252, or any other that iconv knows"},
      {"date_order", group, "ORDER", "dmy, mdy or ymd, for dates such as 01/02/03"},
      {"skip_rows", group, "N", "The table starts after this many lines, blank ones too"},
      {"header_rows", group, "N", "How many rows the header has"},
      {"no_header", group, "", "The first row is data, and the columns are c1, c2, ..."},
      {"header", group, "", "The first row holds names, even if they look like data"},
      {"missing", group, "TEXT", "A mark of a missing value, beside the usual ones. It can be repeated", 0, true},
  };
}

Flags labels_flags() { return {{"labels", "Data", "Y.npy", "The targets, when DATA is an array"}}; }

Flags held_out_labels_flags() {
  Flags flags;
  for (const detail::OptionDescription& option : detail::describe_options()) {
    if (option.type != detail::OptionType::held_out) continue;
    flags.push_back({option.name + "_labels", option.group, "Y.npy",
                     "The targets, when " + detail::flag_of(option.name) + " is an array"});
  }
  return flags;
}

ReadOptions read_options_from(const Arguments& arguments, std::string_view labels) {
  const auto missing = arguments.all("missing");
  return {.delimiter = arguments.text("delimiter"),
          .decimal = arguments.text("decimal"),
          .encoding = arguments.text("encoding"),
          .date_order = arguments.text("date_order"),
          .header = header_from(arguments),
          .missing = {missing.begin(), missing.end()},
          .labels = arguments.text(labels),
          .skip_rows = count_from(arguments, "skip_rows"),
          .header_rows = count_from(arguments, "header_rows")};
}

Table read_data(const Arguments& arguments) {
  ReadOptions options = read_options_from(arguments);
  options.categorical = columns_from(arguments, "categorical");
  options.ignore = columns_from(arguments, "ignore");
  const Options training = options_from(arguments);
  options.id = training.id.value_or("");
  options.split_files = training.split == "data";
  if (training.init.empty()) return read_table(arguments.paths("data"), options);
  const Ensemble initial = load(training.init);
  options.id = training.id.value_or(initial.options().id.value_or(""));
  return detail::read_table_for(initial, arguments.paths("data"), options);
}

Flags predicting_flags() { return option_flags({"devices", "engine", "threads"}); }

Flags threshold_flags() {
  return {{"threshold", "Output", "P",
           "For two classes: predict the second from this probability on, whatever the model's is"}};
}

PredictOptions predict_options_from(const Arguments& arguments) {
  const Options where = options_from(arguments);
  PredictOptions options{.devices = where.devices, .engine = where.engine, .threads = where.threads, .notify = warn};
  options.interval = number_from(arguments, "interval", "a fraction such as 0.9");
  options.threshold =
      number_from(arguments, "threshold", "a metric only in training, and here a probability such as 0.2");
  return options;
}

Flags output_flags() {
  return {{"json", "Output", "", "Print the result as one JSON object"},
          {"quiet", "Output", "", "Show no progress. Warnings and the result stay", 'q'}};
}

std::string escape_commas(std::string_view name) { return Options{.target = {std::string(name)}}.get("target"); }

}  // namespace manyfit::cli
