#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

namespace manyfit {

/// The widths of the hidden layers.
using Widths = std::vector<int>;

/// A setting that is left to its default, is one value for all members, or is a list that members take in turn by id.
///
///     .lr = 0.01                  .hidden = {64, 64}
///     .lr = {0.001, 0.01}         .hidden = {Widths{32}, Widths{64, 64}}
template <class T>
class PerMember {
 public:
  // NOLINTBEGIN(google-explicit-constructor): options are written as plain values
  PerMember() = default;
  template <std::convertible_to<T> Value>
  PerMember(Value value) : values_(1, static_cast<T>(std::move(value))) {}
  PerMember(std::initializer_list<T> values) : values_(values) {}
  PerMember(std::vector<T> values) : values_(std::move(values)) {}
  template <std::same_as<int> Width>
  requires std::same_as<T, Widths> PerMember(std::initializer_list<Width> widths) : values_(1, Widths(widths)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Whether it has been given.
  explicit operator bool() const { return !values_.empty(); }
  const std::vector<T>& values() const { return values_; }
  /// The value of member `id`. The setting must have been given.
  const T& operator[](size_t id) const { return values_[id % values_.size()]; }

 private:
  std::vector<T> values_;
};

}  // namespace manyfit
