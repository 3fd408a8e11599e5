// What is done with every option alike. The options are listed once, in option_table.cpp.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/options.hpp>
#include <manyfit/results.hpp>

#include "ensemble/options/option_table.hpp"

namespace manyfit {

Decides decided_by(std::string_view name);
/// Their names, in the table's order.
std::vector<std::string> options_deciding(Decides what);

/// The same options with choices spelled the usual way. Refuses a value that makes no sense.
Options checked(Options options);

/// The typed settings of member `id`, from checked options. Those left out keep their defaults.
Resolved resolve(const Options& options, int id = 0);

/// Gives the options that are held per member, where they were left out, the defaults of MemberSettings.
void fill_defaults(Options& options);

/// Those that a Stack has in common with training.
Options options_of(const StackOptions& stack);

/// Whether the options give members validation rows in some way other than `valid`.
inline bool has_folds(const Options& options) {
  return options.folds || options.fold_column || !options.row_sets.empty();
}

inline bool is_in_time(const Options& options) { return options.time_order || options.time_column; }

/// Member `id`'s values of the options that are held per member.
Settings settings_of(const Options& options, int id);

/// How many values each option that is held per member has, if it has any.
std::map<std::string, size_t> list_lengths(const Options& options);

/// By name, as `Options::set` takes them: all options that differ from the defaults and can be spelled.
using Spelling = std::map<std::string, std::string>;
Spelling spelled(const Options& options);
/// Completes the options of an older file with those that have come since, at the values that change nothing.
void add_newer_options(Spelling& stored);
/// As `spelled`, without those that only decide the run.
Spelling defining_options(const Options& options);
/// "--lr was 0.1, and is now 0.2"; empty if there is none.
std::string first_difference(const Spelling& was, const Spelling& is);

/// A flag without a value: `--refit`, or `--refit=false`.
std::string spell_switch(std::string_view name, std::string_view value);
/// The flags that give these options, and their values.
std::vector<std::string> to_arguments(const Options& options);

/// The same options without those that only a sweep takes.
Options without_sweep(Options options);

}  // namespace manyfit
