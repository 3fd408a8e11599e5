#include "ensemble/export/portable/c/spelling.hpp"

#include <cmath>

#include <fmt/format.h>

#include "lib/io/cells/text.hpp"

namespace manyfit::portable::c {
namespace {

/// The keywords of C and C++, and the macros in lower case that compilers and system headers define.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue "
    "contract_assert decltype default delete do double dynamic_cast else enum errno explicit export extern false far "
    "float for friend goto i386 if imaginary inline int interface linux long math_errhandling mips mutable namespace "
    "near new noexcept noreturn not not_eq nullptr operator or or_eq pascal pixel private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof small sparc static static_assert static_cast stderr "
    "stdin stdout struct sun switch template this thread_local throw true try typedef typeid typename typeof "
    "typeof_unqual union unix unsigned using vector virtual void volatile wchar_t while xor xor_eq ";

bool is_reserved(const std::string& word) { return kReserved.find(" " + word + " ") != std::string_view::npos; }

}  // namespace

std::string_view type_name(Type type) {
  switch (type) {
    case Type::real: return "float";
    case Type::float64: return "double";
    case Type::integer: return "long long";
    case Type::boolean: return "int";
    case Type::text: break;
  }
  return "const char*";
}

std::string literal(double number, Type type) {
  if (type <= Type::integer) return fmt::format("{}", static_cast<int64_t>(number));
  const bool narrow = type == Type::real;
  if (narrow) number = static_cast<float>(number);
  if (!std::isfinite(number)) {
    return fmt::format("{}{}", narrow ? "" : "(double)",
                       std::isnan(number) ? "NAN"
                       : number < 0       ? "-INFINITY"
                                          : "INFINITY");
  }
  std::string digits = narrow ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return narrow ? digits + 'f' : digits;
}

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c < ' ' || c > '~') {
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));  // unlike \x, it ends after three digits
      continue;
    }
    if (c == '"' || c == '\\' || (c == '?' && quoted.back() == '?')) quoted += '\\';  // ?? would begin a trigraph
    quoted += c;
  }
  return quoted + '"';
}

std::string comment(std::string_view line) {
  std::string safe;
  while (!line.empty()) {
    // U+2000 to U+207F has line separators, and marks that reverse the text that an editor shows.
    if (line.size() >= 3 && (line.starts_with("\xE2\x80") || line.starts_with("\xE2\x81"))) {
      safe += fmt::format("<U+{:04X}>", 0x2000 | (line[1] & 1) << 6 | (line[2] & 0x3F));
      line.remove_prefix(3);
      continue;
    }
    // No trigraph, and nothing that would end a block comment put around the line.
    if ((line.front() == '?' && safe.ends_with('?')) || (line.front() == '/' && safe.ends_with('*'))) safe += '\\';
    safe += line.front();
    line.remove_prefix(1);
  }
  return safe.ends_with('\\') ? safe + '.' : safe;  // it would swallow the next line
}

std::string identifier(std::string_view name, std::string_view stand_in) {
  std::string words;
  for (const char c : name) {
    if (is_letter(c) || is_digit(c)) {
      words += to_lower(c);
    } else if (!words.empty() && words.back() != '_') {
      words += '_';
    }
  }
  if (words.ends_with('_')) words.pop_back();
  if (words.empty()) return std::string(stand_in);
  return is_digit(words.front()) ? fmt::format("{}_{}", stand_in, words) : words;
}

std::string FieldNames::add(std::string_view name) {
  const std::string base = identifier(name, "column");
  std::string field = is_reserved(base) ? base + '_' : base;
  while (!taken_.insert(field).second) field = fmt::format("{}_{}", base, 1 + ++repeats_[base]);
  return field;
}

}  // namespace manyfit::portable::c
