#pragma once

#include <stdexcept>

namespace manyfit {

/// Any failure that manyfit reports. The message names the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, table or option that the caller has to change.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace manyfit
