#include "lib/engine/cpu/cpu_backend.hpp"

#include "lib/engine/cpu/stacked/stacked_engine.hpp"

namespace manyfit::cpu {

Backend choose(EngineKind /*engine*/, Precision precision) {
  return {.device = "cpu:0",
          .engine = EngineKind::stacked,
          .precision = precision,
          .make = precision == Precision::fp64 ? make_stacked_engine<double> : make_stacked_engine<float>,
          .wave_size = [](const Workload&, size_t) -> size_t { return 1024; }};
}
std::vector<Backend> backends() { return {choose({}, Precision::fp64), choose({}, Precision::fp32)}; }
DeviceDescription describe() { return {"cpu:0", ""}; }

}  // namespace manyfit::cpu
