#pragma once

#include <span>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Warns of each feature that all but equals a target, judged on a sample of the rows. Such a feature is usually made
/// from the target, and gives a score that new data will not repeat. `columns` lies parallel to `features.columns`.
void warn_of_leaks(const Features& features, std::span<const Column> columns, const Notify& notify);

}  // namespace manyfit
