#include "ensemble/tabular/network_options.hpp"

#include <algorithm>

#include "ensemble/options/networks.hpp"
#include "ensemble/own/own_network.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/nn/text/network_text.hpp"

namespace manyfit {
namespace {

std::vector<NetworkNeeds> needs_of_all(const Options& options) {
  return collect<NetworkNeeds>(named_networks(options),
                               [&](const std::string& network) { return needs_of(options, network); });
}

std::vector<NetworkTraits> traits_of_own(const Options& options) {
  std::vector<NetworkTraits> all;
  for (const std::string& network : named_networks(options)) {
    if (const OwnNetwork* own = own_network(options, network)) all.push_back(own->traits());
  }
  return all;
}

/// A graph has its input's shape built in. One that is flat leaves the choice to any texts beside it.
graph::Shape shape_of_own(const Options& options) {
  const std::vector<NetworkTraits> all = traits_of_own(options);
  if (all.empty()) return {};
  const graph::Shape shape =
      std::ranges::max(all, {}, [](const NetworkTraits& own) { return own.row_shape.size(); }).row_shape;
  return shape.size() > 1 || all.size() == named_networks(options).size() ? shape : graph::Shape();
}

/// Those that take one side of a row for the channels, and run along the other.
std::vector<NetworkText> texts_with_positions(const Options& options) {
  std::vector<NetworkText> texts;
  for (const std::string& network : named_networks(options)) {
    if (own_network(options, network) != nullptr) continue;
    if (NetworkText text(network); text.follows_positions() && text.tokens() == 0) texts.push_back(std::move(text));
  }
  return texts;
}

constexpr int64_t kMostColours = 4;
constexpr int64_t kLeastSide = 8;

void doubt_channels_first(const graph::Shape& row, const Notify& notify) {
  if (row.size() == 3 && row[2] <= kMostColours && row[0] > kMostColours) {
    tell(notify,
         "The rows have the shape {0},{1},{2}, like images with their channels last, but conv and pooling take the "
         "channels first: here {0} of them. For such images, begin ⟦network⟧ with the word transpose.",
         row[0], row[1], row[2]);
  } else if (row.size() == 2 && row[0] >= kLeastSide && 2 * row[0] >= row[1]) {
    tell(notify,
         "The rows have the shape {0},{1}, which conv and pooling take as {0} channels of {1} steps. For series of {0} "
         "steps, begin ⟦network⟧ with the word transpose. For grey images, give ⟦input_shape=1,{0},{1}⟧. "
         "⟦input_shape={0},{1}⟧ says that it is meant.",
         row[0], row[1]);
  }
}

void doubt_channels_last(const graph::Shape& row, const Notify& notify) {
  if (row.size() != 2 || row[0] > kMostColours || row[1] < 2 * kLeastSide) return;
  tell(notify,
       "The rows have the shape {0},{1}, which ⟦network⟧ takes as {0} steps of {1} features. For series of {1} steps, "
       "begin it with the word transpose. ⟦input_shape={0},{1}⟧ says that it is meant.",
       row[0], row[1]);
}

}  // namespace

bool takes_scaled_targets(const Options& options) {
  return std::ranges::all_of(traits_of_own(options), &NetworkTraits::ends_linear);
}

std::optional<Arrangement> wanted_arrangement(const Options& options) {
  if (named_networks(options).empty()) return std::nullopt;
  Arrangement wanted{options.input_shape.empty() ? shape_of_own(options) : options.input_shape, Channels::none};
  for (const NetworkNeeds& needs : needs_of_all(options)) {
    if (needs.tokens > 0) wanted.tokens = wanted.tokens > 0 ? std::min(wanted.tokens, needs.tokens) : needs.tokens;
    if (needs.tokens == 0 && wanted.channels != Channels::first) wanted.channels = needs.channels;
  }
  return wanted;
}

std::set<Channels> channels_of(const Options& options) {
  std::set<Channels> all;
  for (const NetworkNeeds& needs : needs_of_all(options)) all.insert(needs.channels);
  return all.empty() ? std::set{Channels::last} : all;
}

void require_prepared(const Options& run, const Options& trial) {
  const std::optional<Arrangement> prepared = wanted_arrangement(run);
  const std::optional<Arrangement> wanted = wanted_arrangement(trial);
  if (!wanted && !prepared) return;
  if (!wanted) refuse("⟦vary⟧ lists networks, so each trial must name its network.");
  if (!prepared || !std::ranges::includes(channels_of(run), channels_of(trial)) ||
      (wanted->tokens > 0 && wanted->tokens < prepared->tokens)) {
    refuse(
        "The table was not prepared for the network '{}', which reads it in another way. List one like it in ⟦vary⟧.",
        trial.get("network"));
  }
}

void require_whole_batches(const Options& options, size_t row_devices) {
  if (std::ranges::none_of(needs_of_all(options), &NetworkNeeds::mixes_rows)) return;
  constexpr std::string_view kReason = "Batch normalisation takes its statistics from a whole batch, and";
  if (row_devices > 1) {
    refuse(
        "{} ⟦split=data⟧ gives each device only a part of one. Use ⟦split=members⟧, or layernorm in place of "
        "batchnorm.",
        kReason);
  }
  if (options.accumulate > 1) {
    refuse("{} ⟦accumulate⟧ takes one in parts. Use a smaller ⟦batch_size⟧, or layernorm in place of batchnorm.",
           kReason);
  }
}

void notice_misread_axes(const Options& options, const graph::Shape& row, const Notify& notify) {
  const std::vector<NetworkText> texts = texts_with_positions(options);
  const auto first = std::ranges::find(texts, true, &NetworkText::has_channels_first);
  const auto last = std::ranges::find(texts, false, &NetworkText::has_channels_first);
  if (row.size() == 2 && first != texts.end() && last != texts.end()) {
    tell(notify,
         "The networks disagree about which axis is time. '{2}' reads {1} steps of {0} channels, and '{3}' reads {0} "
         "steps of {1}. The word transpose, at the start of a text, makes it read the other way.",
         row[0], row[1], first->canonical(), last->canonical());
    return;
  }
  // A shape that the user gave is meant, and so is a transpose.
  const auto unturned = std::ranges::find(texts, false, &NetworkText::begins_with_transpose);
  if (unturned == texts.end() || !options.input_shape.empty() || !shape_of_own(options).empty()) return;
  unturned->has_channels_first() ? doubt_channels_first(row, notify) : doubt_channels_last(row, notify);
}

}  // namespace manyfit
