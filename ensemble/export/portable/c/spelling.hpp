// Names, numbers and texts as C99 and C++ both read them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "ensemble/export/portable/prediction/columns.hpp"

namespace manyfit::portable::c {

std::string_view type_name(Type type);

/// Reads back as the same value of that type.
std::string literal(double number, Type type);
/// Printable ASCII that stands for the same bytes, whatever they are.
std::string literal(std::string_view text);

/// A line without control characters, made safe to follow `//`.
std::string comment(std::string_view line);

/// In lower case, which keeps it clear of nearly all macros. `stand_in` begins it where the name cannot.
std::string identifier(std::string_view name, std::string_view stand_in);

/// Names the members of one struct.
class FieldNames {
 public:
  /// Unlike any keyword, and any name given before.
  std::string add(std::string_view name);

 private:
  std::set<std::string> taken_;
  std::map<std::string, size_t> repeats_;
};

}  // namespace manyfit::portable::c
