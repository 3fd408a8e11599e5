#include "ensemble/options/networks.hpp"

#include <algorithm>
#include <array>

#include "ensemble/options/option_text.hpp"
#include "ensemble/own/own_code.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/nn/text/network_text.hpp"

namespace manyfit {
namespace {

struct PerceptronSetting {
  std::string_view name;
  std::string_view instead;
};

constexpr std::string_view kWriteDense = "write a dense(W) in the text for each layer";
constexpr std::string_view kOnlyPerceptrons = "drop one of the two";
constexpr std::array<PerceptronSetting, 12> kPerceptronSettings{{
    {"hidden", kWriteDense},
    {"width", kWriteDense},
    {"depth", kWriteDense},
    {"activation", "write the activation in the text, after each layer that has it"},
    {"dropout", "write dropout(P) in the text"},
    {"dropout_fade", kOnlyPerceptrons},
    {"norm", "write layernorm or batchnorm in the text"},
    {"block", "write residual(...) in the text"},
    {"periodic", kOnlyPerceptrons},
    {"frequency", kOnlyPerceptrons},
    {"learned_scale", kOnlyPerceptrons},
    {"category_embedding", "a network gets its categories one-hot, so drop one of the two"},
}};

const Vary* find_varied(const Options& options, std::string_view name) {
  const auto found = std::ranges::find_if(options.vary, [&](Vary vary) {
    std::ranges::replace(vary.name, '-', '_');
    std::ranges::transform(vary.name, vary.name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return vary.name == name;
  });
  return found == options.vary.end() ? nullptr : &*found;
}

bool is_text(std::string_view network) {
  return !names_stack_file(network) && !(network.starts_with('<') && network.ends_with('>'));
}

}  // namespace

std::string canonical_network(std::string_view network) {
  return is_text(network) ? NetworkText(network).canonical() : std::string(network);
}

bool names_stack_file(std::string_view network) { return network.ends_with(kStackSuffix); }

const OwnNetwork* own_network(const Options& options, std::string_view network) {
  if (is_text(network)) return nullptr;
  if (options.internal.own_code) {
    const auto found = options.internal.own_code->networks.find(network);
    if (found != options.internal.own_code->networks.end()) return found->second.get();
  }
  refuse(
      "The network {} is not at hand, since a model keeps only its name. Give the {} as ⟦network⟧, or list it in "
      "⟦vary⟧.",
      excerpt(network), names_stack_file(network) ? "file" : "function or the stack, in Python,");
}

NetworkNeeds needs_of(const Options& options, std::string_view network) {
  if (const OwnNetwork* own = own_network(options, network)) {
    const NetworkTraits& traits = own->traits();
    const Channels of_numbers = traits.has_channels_first ? Channels::first : Channels::last;
    return {traits.reads_integers ? Channels::none : of_numbers, traits.tokens, traits.mixes_rows};
  }
  const NetworkText text(network);
  const Channels of_numbers = text.has_channels_first() ? Channels::first : Channels::last;
  return {text.tokens() > 0 ? Channels::none : of_numbers, text.tokens(), text.has_batch_norm()};
}

BuiltNetwork build_network(std::string_view network, const graph::Shape& row_shape, int outputs) {
  NetworkText::Built built = NetworkText(network).build(row_shape, outputs);
  detail::LayerRecords layers{{"input", row_shape}};
  for (const LayerSummary& layer : built.layers)
    layers.push_back({layer.text, layer.shape, layer.parameters, layer.depth});
  return {std::move(built.graph), std::move(layers)};
}

std::vector<std::string> named_networks(const Options& options) {
  const Vary* varied = find_varied(options, "network");
  if (varied == nullptr) return options.network.values();
  Options listed;
  listed.set("network", varied->values);
  return listed.network.values();
}

bool shapes_perceptron(std::string_view name) {
  return std::ranges::count(kPerceptronSettings, name, &PerceptronSetting::name) > 0;
}

void refuse_misplaced_settings(const Options& options, bool has_network) {
  if (!has_network) {
    if (options.input_shape.empty()) return;
    refuse(
        "⟦input_shape⟧ arranges the rows for a ⟦network⟧, and there is none. Give one, such as "
        "'conv(16,3) relu flatten', or drop ⟦input_shape⟧.");
  }
  for (const auto& [name, instead] : kPerceptronSettings) {
    if (find_varied(options, name) != nullptr) {
      refuse(
          "{} cannot vary beside ⟦network⟧, whose text has all the layers. Vary that, as in "
          "'network=dense(32) relu/dense(64) relu'.",
          name);
    }
    const std::string value = name == "width" || name == "depth" ? "" : options.get(name);
    if (!value.empty() && value != "0")
      refuse("{} does not go with ⟦network⟧, whose text has all the layers: {}.", setting(name), instead);
  }
}

}  // namespace manyfit
