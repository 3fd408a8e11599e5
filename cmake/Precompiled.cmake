# manyfit_precompile(TARGET headers...) reads the standard headers that most files include, and these, only once.
# MANYFIT_UNITY=OFF turns this off too, so that each file must include what it needs.
function(manyfit_precompile target)
  if(MANYFIT_UNITY)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <chrono> <cmath> <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric>
      <optional> <set> <span> <string> <unordered_map> <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
  endif()
endfunction()
