// What the first bytes of a stream say about it.
#pragma once

#include <string>

#include "lib/io/bytes/byte_stream.hpp"

namespace manyfit {

/// UTF-16 or UTF-32, by a byte-order mark or by the zeros beside ASCII letters. Empty for any other text.
std::string wide_encoding(ByteStream& stream);

/// Refuses what cannot be text in an encoding that extends ASCII.
void refuse_if_binary(ByteStream& stream);

}  // namespace manyfit
