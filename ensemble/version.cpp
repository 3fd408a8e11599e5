#include <manyfit/version.hpp>

namespace manyfit {

std::string version() { return MANYFIT_VERSION; }

}  // namespace manyfit
