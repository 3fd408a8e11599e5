#include "ensemble/export/portable/c/statements.hpp"

#include <map>

#include <fmt/format.h>

#include "ensemble/export/portable/c/spelling.hpp"

namespace manyfit::portable::c {
namespace {

/// Half of the stack that macOS gives a thread.
constexpr size_t kMostStackBytes = 256 << 10;

size_t bytes_of(Type type) { return type == Type::real || type == Type::boolean ? 4 : 8; }
std::string field_of(Type type) { return identifier(type_name(type), "") + "s"; }

/// The room for arrays of one type. Each takes the first gap among those that are still to be used.
class Pool {
 public:
  int64_t place(int64_t size, size_t now, size_t last_use) {
    std::erase_if(taken_, [&](const auto& entry) { return entry.second.last_use < now; });
    int64_t start = 0;
    for (auto next = taken_.begin(); next != taken_.end() && next->first < start + size; ++next)
      start = next->second.end;
    taken_[start] = {start + size, last_use};
    size_ = std::max(size_, start + size);
    return start;
  }
  int64_t size() const { return size_; }

 private:
  struct Taken {
    int64_t end;
    size_t last_use;
  };
  std::map<int64_t, Taken> taken_;  ///< by where it starts
  int64_t size_ = 0;
};

std::string on_stack(const LocalArray& array) {
  return fmt::format("{} {}[{}]{};", type_name(array.type), array.name, array.size, array.is_zeroed ? " = {0}" : "");
}

std::string in_workspace(const LocalArray& array, int64_t start) {
  const std::string zeroes = fmt::format(" memset({0}, 0, {1} * sizeof *{0});", array.name, array.size);
  return fmt::format("{}* const {} = work->{} + {};{}", type_name(array.type), array.name, field_of(array.type), start,
                     array.is_zeroed ? zeroes : "");
}

}  // namespace

void add_loop(const std::string& heading, std::vector<Statement> body, std::vector<Statement>& to) {
  // The next turn reads again what was made before the loop.
  Statement end{"}"};
  for (const Statement& statement : body) end.uses.insert(statement.uses.begin(), statement.uses.end());
  to.push_back({heading + " {"});
  for (Statement& statement : body) {
    if (statement.declares) end.uses.erase(statement.declares->name);
    statement.is_in_loop = true;
    to.push_back(std::move(statement));
  }
  to.push_back(std::move(end));
}

Code code_of(const std::vector<Statement>& statements) {
  size_t all_bytes = 0;
  std::map<std::string, size_t> last_uses;
  for (size_t i = 0; i < statements.size(); ++i) {
    if (const auto& array = statements[i].declares) all_bytes += array->size * bytes_of(array->type);
    for (const std::string& name : statements[i].uses) last_uses[name] = i;
  }

  const bool fits_stack = all_bytes <= kMostStackBytes;
  Code code{"", "", fits_stack ? all_bytes : 0};
  std::map<Type, Pool> pools;
  for (size_t i = 0; i < statements.size(); ++i) {
    const auto& array = statements[i].declares;
    const std::string text =
        !array       ? statements[i].text
        : fits_stack ? on_stack(*array)
                     : in_workspace(*array, pools[array->type].place(array->size, i, last_uses[array->name]));
    code.statements += fmt::format("{}{}\n", statements[i].is_in_loop ? "    " : "  ", text);
  }
  for (const auto& [type, pool] : pools) {
    code.workspace += fmt::format("  {} {}[{}];\n", type_name(type), field_of(type), pool.size());
    code.bytes += pool.size() * bytes_of(type);
  }
  return code;
}

}  // namespace manyfit::portable::c
