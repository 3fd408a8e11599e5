// The options, for the front ends that offer them by name.
#pragma once

#include <string>
#include <vector>

#include <manyfit/options.hpp>
#include <manyfit/stack.hpp>

namespace manyfit::detail {

enum class OptionType { flag, whole, number, text, path, widths, held_out, vary };

struct OptionDescription {
  std::string name;   ///< "batch_size"; the flag is --batch-size
  std::string group;  ///< "Optimizer"
  std::string value;  ///< a placeholder such as "ROWS"; empty for a flag that takes none
  std::string help;
  OptionType type = OptionType::flag;  ///< of one value
  bool list = false;                   ///< it holds several values
  bool per_member = false;             ///< it takes a value for each member, with slashes between them
  bool has_commas = false;             ///< commas part its items: those of a list, widths or devices
  bool names_columns = false;
  bool for_sweep = false;  ///< `train` refuses it
  std::vector<std::string> choices{};
};

/// Every option that has a flag, in order.
std::vector<OptionDescription> describe_options();

/// Those that a Stack takes. Its `inputs`, `outputs` and `output_activation` are no options of training.
StackOptions stack_options(const Options& options);

}  // namespace manyfit::detail
