#pragma once

namespace manyfit::cli {

/// Ctrl-C and SIGTERM end the program at once, and a closed pipe becomes a failed write.
void handle_signals();

/// From here on there is work to save: Ctrl-C and SIGTERM only set `interrupted()`, unless they come again.
void defer_interruptions();

bool interrupted();

}  // namespace manyfit::cli
