// A trained model is worth more than the place that it was meant for.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace manyfit::detail {

/// Writes the model to the file that it is given.
using SaveModel = std::function<void(const std::filesystem::path&)>;

/// Saves under a new name: beside `near`, or else in the working folder, or else in a temporary one. `near` may be
/// empty. Gives a sentence for an error's message, which says where the model is, or that it is nowhere.
std::string rescue_model(const std::filesystem::path& near, const SaveModel& save);

/// Saves to `path`. If that fails, it rescues the model and throws an Error that names the cause and the place.
void save_or_rescue(const std::filesystem::path& path, const SaveModel& save);

}  // namespace manyfit::detail
