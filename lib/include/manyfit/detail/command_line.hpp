// How the words of a command are spelled.
#pragma once

#include <string>
#include <string_view>

namespace manyfit::detail {

/// "--batch-size" for "batch_size".
std::string flag_of(std::string_view name);
/// The command's Speller, and its reverse for the flag of a Guess.
std::string as_flag(std::string_view name, std::string_view value);
std::string setting_of(std::string_view flag);

/// The option that other libraries call `name`, such as "lr" for "learning_rate" or "--learning-rate"; or empty.
std::string option_known_elsewhere_as(std::string_view name);

/// As one word of a shell, and on one line.
std::string quoted_for_shell(std::string_view word);

}  // namespace manyfit::detail
