#pragma once

#include "ensemble/tabular/prepared_table.hpp"

namespace manyfit {

/// Refuses to train if a threshold is to be chosen and the held-out rows cannot choose it, and warns if they are few.
void check_threshold_rows(const PreparedTable& table, const Notify& notify);

}  // namespace manyfit
