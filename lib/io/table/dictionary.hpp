#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit {

/// Distinct texts, numbered in order of arrival. They lie end to end in one string, at about 20 bytes of overhead
/// each, because a column of identifiers has as many as it has rows.
class Dictionary {
 public:
  /// The code of `text`, which is added if it is new.
  uint32_t intern(std::string_view text);
  std::optional<uint32_t> find(std::string_view text) const;

  std::string_view operator[](size_t code) const {
    return {bytes_.data() + ends_[code], ends_[code + 1] - ends_[code]};
  }
  size_t size() const { return ends_.size() - 1; }
  size_t bytes() const { return bytes_.size() + ends_.size() * sizeof(size_t) + slots_.size() * sizeof(uint32_t); }

 private:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  size_t slot_of(std::string_view text) const;

  std::string bytes_;
  std::vector<size_t> ends_{0};
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(8, kEmpty);  // open addressing, at most half full
};

}  // namespace manyfit
