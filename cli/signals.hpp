#pragma once

namespace manyfit::cli {

/// Ctrl-C, SIGTERM and schedulers' warnings end the program at once, and a closed pipe becomes a failed write.
/// Call it again after loading a library that takes signals for itself.
void handle_signals();

/// From here on there is work to save: those signals only set `interrupted()`, unless Ctrl-C or SIGTERM comes twice.
void defer_interruptions();

bool interrupted();
/// For a signal that another rank got.
void count_as_interrupted();

/// If the terminal sent SIGINT, dies by it: only then does the shell end the loop or script that it is in.
void pass_on_ctrl_c();

}  // namespace manyfit::cli
