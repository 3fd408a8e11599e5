#pragma once

#include <string>
#include <vector>

namespace manyfit {

struct Device {
  std::string name;         ///< as `Options::devices` takes it: "cpu:0"
  std::string description;  ///< what it is, or why it cannot be used
  bool available = true;
};

std::vector<Device> devices();

struct EngineCheck {
  std::string engine;  ///< "cpu:0 fused avx2"
  double deviation;    ///< the largest relative difference from the reference
  double tolerance;
  bool passed;
};

/// Trains small networks on every engine of this machine, and compares each with the float64 reference.
std::vector<EngineCheck> check_devices();

/// The library's version: "0.1.0".
std::string version();

}  // namespace manyfit
