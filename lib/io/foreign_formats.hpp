// Formats that manyfit does not read. Each is refused by its name, with a way to convert it.
#pragma once

#include <string>
#include <string_view>

#include "lib/io/bytes/byte_stream.hpp"

namespace manyfit {

/// Those that their first bytes give away.
void refuse_foreign_format(ByteStream& stream);

/// What cannot be text in an encoding that extends ASCII.
void refuse_if_binary(ByteStream& stream);

/// Those that could pass for delimited text. `sample` is the first lines of `file`.
void refuse_arff(std::string_view sample, const std::string& file);
void refuse_libsvm(std::string_view sample, const std::string& file);

}  // namespace manyfit
