#include "lib/io/table/dictionary.hpp"

#include <functional>

namespace manyfit {

size_t Dictionary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>{}(text)&mask;
  while (slots_[slot] != kEmpty && (*this)[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

std::optional<uint32_t> Dictionary::find(std::string_view text) const {
  const uint32_t code = slots_[slot_of(text)];
  return code == kEmpty ? std::nullopt : std::optional(code);
}

uint32_t Dictionary::intern(std::string_view text) {
  uint32_t& slot = slots_[slot_of(text)];
  if (slot != kEmpty) return slot;
  const auto code = static_cast<uint32_t>(size());
  slot = code;
  bytes_ += text;
  ends_.push_back(bytes_.size());
  if (2 * size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), kEmpty);
    for (uint32_t known = 0; known <= code; ++known) slots_[slot_of((*this)[known])] = known;
  }
  return code;
}

}  // namespace manyfit
