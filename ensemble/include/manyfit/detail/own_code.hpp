// Networks and losses that a front end has traced from its user's code, for `train` and `sweep`. Options hold only
// text, so each goes by a name in angle brackets, such as "<Net>".
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <manyfit/detail/stack.hpp>
#include <manyfit/options.hpp>

namespace manyfit::detail {

/// A new member's parameters and then its states, each in the order of their declaration.
using MakeMember = std::function<std::vector<float>(uint64_t seed, int id)>;

/// Gives a graph with two inputs: [rows, outputs], and either real [rows, targets] or, for `has_labels`, integer
/// [rows]. It has a loss, or else an output with one or more for each row.
using TraceLoss = std::function<Compiled(int outputs, int targets, bool has_labels)>;

/// Lets `network` name that of the stack. Without `make`, members draw their weights as they do from a stack's file.
void supply_network(Options& options, const std::string& name, Stack& stack, MakeMember make = {});
/// In place of the loss that the task would choose.
void supply_loss(Options& options, const std::string& name, TraceLoss trace);
/// The files of stacks that the options name as networks.
std::vector<std::string> stack_files(const Options& options);
/// Supplies their networks.
Options with_stack_files(Options options);

}  // namespace manyfit::detail
