// The library's messages name a setting as ⟦batch_size⟧ or ⟦batch_size=32⟧, and each front end spells that in its own
// way. What stands in quotes is the user's, and stays.
#pragma once

#include <string>
#include <string_view>

namespace manyfit::detail {

/// `value` may be empty.
using Speller = std::string (*)(std::string_view name, std::string_view value);

/// A front end calls it once, before all else. Until then, settings are spelled as C++ has them.
void spell_settings_with(Speller speller);
std::string spell_settings(std::string_view message);

/// For a message that is put together at run time.
std::string setting(std::string_view name, std::string_view value = {});

}  // namespace manyfit::detail
