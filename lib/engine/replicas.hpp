// One stack on several devices, each with all the members and some of the rows.
//
// All devices draw the same batch, and each takes the rows of it that it holds. A row counts for its part of the whole
// batch's weight, so the plain sum of the devices' gradients is one device's gradient, however uneven their shards.
#pragma once

#include <vector>

#include "lib/engine/backend.hpp"

namespace manyfit {

struct Division {
  std::vector<RowRange> rows;     ///< for each of this process's devices
  const World* ranks = &alone();  ///< which hold the other rows
  size_t passes = 1;              ///< a device takes its shard in about this many

  /// How many rows of a batch a device has room for, among `devices` in all.
  uint32_t rows_at_once(uint32_t batch_size, size_t devices) const;
};

/// A backend whose engines keep a replica on each of `devices`. All ranks must make the same calls, one at a time.
Backend replicate(std::vector<Backend> devices, Division division);

}  // namespace manyfit
