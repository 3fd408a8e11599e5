// What the command and Python need of ranks, beside the class Ranks.
#pragma once

#include <string>
#include <vector>

namespace manyfit::detail {

/// As a Ranks does, but with heartbeats on one host too: the ranks of a script can take different paths through it.
void join_ranks();
/// Waits for all ranks, and ends the job if they have not made the same calls.
void check_ranks_in_step();
void leave_ranks();

/// All ranks call it, and get the words of rank 0.
std::vector<std::string> words_of_first_rank(const std::vector<std::string>& own);
/// All ranks call it, and get the first text that is not empty, if any has one.
std::string first_complaint(const std::string& own);

}  // namespace manyfit::detail
