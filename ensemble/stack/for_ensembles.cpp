// <manyfit/detail/own_code.hpp>
#include <algorithm>

#include <manyfit/detail/own_code.hpp>

#include "ensemble/options/networks.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/stack/state.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::detail {
namespace {

/// Copies of options share what they were supplied with, so this one gets its own first.
OwnCode& code_to_change(Options& options) {
  const auto own = std::make_shared<OwnCode>(options.internal.own_code ? *options.internal.own_code : OwnCode());
  options.internal.own_code = own;
  return *own;
}

std::vector<std::vector<float>> vectors_of(Members& members) {
  return collect<std::vector<float>>(indices(members.size()), [&](size_t member) {
    const float* first = members.vectors().of(members.judged(), member);
    return std::vector<float>(first, first + members.length());
  });
}

}  // namespace

void supply_network(Options& options, const std::string& name, Stack& stack, MakeMember make) {
  StackState& state = StackAccess(stack).state();
  const bool is_traced = !state.members.layout.computation().output;
  if (!state.network) {
    refuse(
        "The stack {} has no network. Give its graph an output or, in Python, call predict on a few rows before save.",
        excerpt(name));
  }
  if (is_traced && !state.training_network) {
    refuse(
        "The stack {} lacks its network in training mode, as one graph from one array to another for any number of "
        "rows. If it has such a network, load it with like=, and save it again.",
        excerpt(name));
  }
  const Network& training = (is_traced ? state.training_network : state.network)->network;
  InitialValues initial =
      make ? InitialValues(training, std::move(make)) : InitialValues(training, vectors_of(state.members));
  code_to_change(options).networks[name] = std::make_shared<const OwnNetwork>(
      name, training, state.network->network, state.members.all[0].dropout, std::move(initial));
}

void supply_loss(Options& options, const std::string& name, TraceLoss trace) {
  OwnCode& code = code_to_change(options);
  code.loss_name = name;
  code.trace_loss = [own = std::move(trace)](int outputs, int targets, bool has_labels) {
    return own(outputs, targets, has_labels).get()->network;
  };
}

std::vector<std::string> stack_files(const Options& options) {
  std::vector<std::string> names = named_networks(options);
  std::erase_if(names, std::not_fn(names_stack_file));
  return names;
}

Options with_stack_files(Options options) {
  for (const std::string& name : stack_files(options)) {
    if (options.internal.own_code && options.internal.own_code->networks.contains(name)) continue;
    if (!std::filesystem::exists(name)) refuse("⟦network⟧ names the file {}, which is not there.", excerpt(name));
    if (!StackAccess::is_stack_file(name))
      refuse("⟦network⟧ takes the file of a Stack, and {} is none. ⟦init⟧ goes on from a table's model.",
             excerpt(name));
    Stack stack = Stack::load(name, {.devices = "cpu"});
    supply_network(options, name, stack);
  }
  return options;
}

}  // namespace manyfit::detail
