// The parts of which the commands' results for people are made.
#pragma once

#include <string>

#include <manyfit/ensemble.hpp>

namespace manyfit::cli {

/// After a stop, that may be fewer than it has.
size_t members_begun(const Ensemble& model);

/// What the model predicts, from what, and how its members fared.
std::string describe_model(const Ensemble& model);
/// The members' settings, with the values of those that differ.
std::string describe_settings(const Ensemble& model);
/// A table for each network that was given as text, with a blank line after it.
std::string describe_layers(const Ensemble& model);
/// The first `most` members, one to a row.
std::string describe_members(const Ensemble& model, size_t most);

/// The ensemble against its members.
std::string describe_scores(const std::string& title, const Evaluation& scores);
/// The error against the ensemble's size, after a blank line.
std::string describe_sizes(const Evaluation& scores);
std::string describe_member_scores(const Evaluation& scores);
/// The scores that the model kept from its training, each after a blank line.
std::string describe_training_scores(const Ensemble& model);

/// One to a row. Roles are shown if the columns have them.
std::string describe_columns(const std::vector<ColumnRecord>& columns);
std::string describe_guess(const Guess& guess);

}  // namespace manyfit::cli
