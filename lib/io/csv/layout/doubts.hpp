// Signs that a table does not start where it was guessed to. They never change how a file is read: they stop the
// reading, and name the flags that settle it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/io/csv/layout/header.hpp"
#include "lib/io/csv/layout/layout.hpp"

namespace manyfit {

/// Refuses first rows of data that may be rows of the header.
void doubt_header(std::span<const SampleRow> rows, const Heading& heading, const Layout& layout);

/// Refuses a header that may be a row of data: it has a number twice, or mostly numbers and a category from below.
void doubt_names(std::span<const SampleRow> rows, const Heading& heading, const Layout& layout);

/// Whether a row that the user counts as a part of the header is like the rows below it.
bool looks_like_data(std::span<const SampleRow> rows, size_t index, const Heading& heading, const Layout& layout);

/// Looks for the table from below, where no preamble misleads. If it seems to start further down than `top_line`, that
/// is refused, or left as `likely_start` for the error that the rows above it may cause.
void doubt_start(std::string_view text, size_t first_line, size_t top_line, const ReadOptions& options, Layout& layout);

/// "If the table starts on line 6, give --skip-rows 5".
std::string advise_start(size_t line);

}  // namespace manyfit
