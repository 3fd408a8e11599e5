// A batch that is given for each device, and the rate that goes with it.
#pragma once

#include <string>

#include <manyfit/options.hpp>

namespace manyfit {

/// Turns `per_device_batch` and `lr_scaling` into the batch size and rates that they mean on this many devices. `given`
/// is what `complete` was before the recipe completed it.
Options with_global_batch(Options complete, const Options& given, size_t devices);

/// What came of it, as a sentence.
std::string describe_global_batch(const Options& complete, const Options& given, size_t devices, size_t rows);

}  // namespace manyfit
