#pragma once

#include <manyfit/manyfit.hpp>

#include "tests/io/files.hpp"

namespace manyfit::test {

/// A column of each type.
inline Table small_table() {
  return read_text("a,k,d,y,side\n1,x,2024-01-01,1,u\n,z,2024-06-02,2,v\n3,x,2024-09-03,4,u\n5,z,2024-12-04,8,v\n");
}

inline Ensemble small_model(const std::string& target) {
  return train(small_table(), {.target = {target},
                               .members = 2,
                               .hidden = {2},
                               .norm = "layer",
                               .block = "residual",
                               .periodic = 1,
                               .epochs = 1,
                               .devices = "cpu"});
}

}  // namespace manyfit::test
