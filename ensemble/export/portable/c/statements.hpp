// The statements of a C function, and the memory of their arrays.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ensemble/export/portable/prediction/columns.hpp"

namespace manyfit::portable::c {

struct LocalArray {
  std::string name;
  Type type;
  int64_t size;
  bool is_zeroed;
};

struct Statement {
  std::string text{};
  std::set<std::string> uses{};          ///< the arrays that it reads or writes
  std::optional<LocalArray> declares{};  ///< in place of a text
  bool is_in_loop = false;
};

/// `heading` is the `for (...)`. The loop is added to `to`.
void add_loop(const std::string& heading, std::vector<Statement> body, std::vector<Statement>& to);

struct Code {
  std::string statements;
  /// Arrays that are too large for the call stack lie in a struct, to which `work` points. These are its fields.
  std::string workspace;
  size_t bytes = 0;  ///< of that struct, or else of the arrays on the stack
};

Code code_of(const std::vector<Statement>& statements);

}  // namespace manyfit::portable::c
