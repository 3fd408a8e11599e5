#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace manyfit {

/// Any failure that manyfit reports. The message names the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, const std::vector<std::string>& settings = {})
      : runtime_error(message), settings_(std::make_shared<std::vector<std::string>>(settings)) {}

  /// The settings that the message mentions, in its order, by the names of their fields: "batch_size".
  const std::vector<std::string>& settings() const { return *settings_; }

 private:
  std::shared_ptr<const std::vector<std::string>> settings_;  ///< an exception must copy without throwing
};

/// A file, table or option that the caller has to change.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace manyfit
