// What the options say of dividing the work among devices, and the rows among members.
#pragma once

#include <cstdint>

#include <manyfit/options.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

enum class SplitBy : uint8_t { members, data };
inline Names names_of(SplitBy /*tag*/) {
  static constexpr std::string_view kNames[]{"members", "data"};
  return kNames;
}

enum class LrScaling : uint8_t { none, linear, sqrt };
inline Names names_of(LrScaling /*tag*/) {
  static constexpr std::string_view kNames[]{"none", "linear", "sqrt"};
  return kNames;
}

inline bool splits_data(const Options& options) {
  return parse_choice<SplitBy>("--split", options.split) == SplitBy::data;
}

/// Whether the options give members validation rows in some way other than `valid`.
inline bool has_folds(const Options& options) {
  return options.folds || options.fold_column || !options.row_sets.empty();
}

inline bool is_in_time(const Options& options) { return options.time_order || options.time_column; }

}  // namespace manyfit
