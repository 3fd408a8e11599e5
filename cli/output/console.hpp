// All that the program prints goes through here, so that no file's text can send control characters to a terminal.
#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <string_view>

namespace manyfit::cli {

/// Whoever read standard output has seen enough, as `head` soon has.
class ClosedPipe : public std::exception {};

/// Call it before any file is opened. One would take the number of a closed standard stream, and get what is written
/// there. Such a stream still fails when it is used.
void occupy_closed_streams();

// Standard output.

/// Text for people, or JSON, which keeps its meaning.
void print(std::string_view text);
/// Data, byte for byte unless it goes to a terminal.
void print_data(std::string_view data);
size_t output_width();
/// Whether the path leads to the file or pipe that standard output goes to.
bool is_standard_output(const std::filesystem::path& path);
/// Sends all further results to standard error.
void print_to_standard_error();

// Standard error. A failure to write there is passed over.

void note(std::string_view message);
void warn(std::string_view message);
void report_error(std::string_view message);

/// Whether a status line can be drawn and redrawn.
bool has_status_line();
size_t status_width();
/// Replaces the status line; "" removes it. Any other output removes it too.
void show_status(std::string_view line);

}  // namespace manyfit::cli
