// The flags that commands share, each group beside the library options that it fills.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <manyfit/ensemble.hpp>

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

/// The names that all repeats of a flag list.
std::vector<std::string> columns_from(const Arguments& arguments, std::string_view flag);
std::optional<size_t> count_from(const Arguments& arguments, std::string_view flag);

Flags concatenate(std::initializer_list<Flags> groups);

/// One flag for each field of `Options`.
Flags option_flags();
/// Only those that are named.
Flags option_flags(std::initializer_list<std::string_view> names);
Options options_from(const Arguments& arguments);

/// How a file is spelled.
Flags reading_flags();
/// --labels, for the commands that read targets.
Flags labels_flags();
/// --valid-labels and its like.
Flags held_out_labels_flags();
/// `labels` names the flag that holds the array of targets.
ReadOptions read_options_from(const Arguments& arguments, std::string_view labels = "labels");
/// Reads DATA, leaving the columns' types to the reader and to --ignore and --categorical.
Table read_data(const Arguments& arguments);

Flags predicting_flags();
Flags threshold_flags();
PredictOptions predict_options_from(const Arguments& arguments);

/// --json and --quiet.
Flags output_flags();

/// One column's name for a flag that takes several: a comma within it is written `\,`.
std::string escape_commas(std::string_view name);

}  // namespace manyfit::cli
