#pragma once

#include <string>

namespace manyfit::test {

/// The project's compiler, for each language that an exported header claims.
inline const std::string kStrictFlags = " -Wall -Wextra -pedantic -Wshadow -Wconversion -Wdouble-promotion -Werror ";
inline const std::string kCompileC = MANYFIT_CXX + kStrictFlags + "-x c -std=c99 ";
inline const std::string kCompileCpp = MANYFIT_CXX + kStrictFlags + "-x c++ -std=c++11 ";

}  // namespace manyfit::test
