#include "cli/commands/saving.hpp"

#include <new>

#include <fmt/format.h>

#include <manyfit/detail/file_names.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/rescue.hpp>
#include <manyfit/error.hpp>

#include "cli/output/console.hpp"

namespace manyfit::cli {

void check_model_path(const std::filesystem::path& path) {
  std::error_code absent;
  if (path != "/dev/null" && (is_other(status(path, absent)) || is_standard_output(path))) {
    throw InputError(fmt::format(
        "A model needs a real file, and {} is a pipe, a device or standard output. Name a file.", path.string()));
  }
  detail::check_model_name(path);
}

void save_somewhere(const Ensemble& model, const std::filesystem::path& path) {
  detail::save_or_rescue(path, [&](const std::filesystem::path& place) { model.save(place); });
}

void after_saving(const std::filesystem::path& path, const std::function<void()>& work) {
  const std::string place =
      path == "/dev/null" ? "" : fmt::format(" The model was saved as {} before that.", path.string());
  try {
    work();
  } catch (const ClosedPipe&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw Error("Out of memory." + place);
  } catch (const std::exception& error) {
    throw Error(error.what() + place);
  }
}

void raise_late_failure(const Ensemble& model) {
  if (const std::string failure = detail::failure_after_training(model); !failure.empty()) throw Error(failure);
}

}  // namespace manyfit::cli
