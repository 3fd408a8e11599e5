#include "ensemble/explanation/factors.hpp"

#include <algorithm>
#include <map>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit::explanation {
namespace {

std::vector<size_t> positions_of(const Features& features, const std::vector<std::string>& named) {
  const auto is_feature = [&](size_t column) { return features.columns[column].role == Role::feature; };
  if (named.empty()) return indices_where(features.columns.size(), is_feature);
  const NameIndex index(collect<std::string>(features.columns, &FeatureColumn::name));
  std::vector<size_t> positions;
  for (const size_t column : index.require_all(named, "⟦features⟧")) {
    if (!is_feature(column)) {
      refuse("{} is not among the model's features: its role is '{}'. Leave it out of ⟦features⟧.",
             excerpt(features.columns[column].name), name_of(features.columns[column].role));
    }
    if (std::ranges::count(positions, column) == 0) positions.push_back(column);
  }
  return positions;
}

/// One axis of a row's array, cut into stretches.
struct CutAxis {
  const char* noun;
  size_t length;
  size_t stride;
  size_t stretches;

  size_t stretch_of(size_t input) const { return input / stride % length * stretches / length; }
  std::string name_of_stretch(size_t stretch) const {
    const auto start = [&](size_t own) { return (own * length + stretches - 1) / stretches; };
    const size_t first = start(stretch) + 1;
    const size_t last = start(stretch + 1);
    return first == last ? fmt::format("{} {}", noun, first) : fmt::format("{}s {}-{}", noun, first, last);
  }
};

/// One for each combination of the axes' stretches.
void add_regions(std::span<const CutAxis> axes, size_t inputs, std::vector<Factor>& factors) {
  std::map<std::vector<size_t>, std::vector<size_t>> regions;
  for (size_t input = 0; input < inputs; ++input)
    regions[collect<size_t>(axes, [&](const CutAxis& axis) { return axis.stretch_of(input); })].push_back(input);
  for (auto& [stretches, own] : regions) {
    std::string name;
    for (size_t i = 0; i < axes.size(); ++i) name += (i > 0 ? ", " : "") + axes[i].name_of_stretch(stretches[i]);
    factors.push_back({.name = std::move(name), .inputs = std::move(own)});
  }
}

}  // namespace

std::vector<Factor> columns_as_factors(const Features& features, const std::vector<std::string>& named) {
  const std::vector<InputPlace> places = features.input_places();
  return collect<Factor>(positions_of(features, named), [&](size_t column) {
    const InputCounts counts = features.columns[column].inputs();
    Factor factor{features.columns[column].name, column, indices(counts.flags, places[column].flag)};
    if (counts.numbers > 0) factor.inputs.push_back(places[column].number);
    if (counts.codes > 0) factor.inputs.push_back(places[column].code);
    return factor;
  });
}

std::vector<Factor> in_blocks(const std::vector<Factor>& columns, size_t count) {
  return collect<Factor>(indices(count), [&](size_t block) {
    const std::span own(columns.data() + block * columns.size() / count,
                        columns.data() + (block + 1) * columns.size() / count);
    if (own.size() == 1) return own.front();
    Factor joined{own.front().name + " to " + own.back().name};
    for (const Factor& column : own) std::ranges::copy(column.inputs, std::back_inserter(joined.inputs));
    return joined;
  });
}

std::vector<Factor> regions_as_factors(const Features& features) {
  constexpr size_t kMostChannels = 64;
  const auto& [shape, channels, tokens] = *features.arrangement;
  std::vector<CutAxis> axes;
  for (size_t stride = features.inputs(); const int64_t length : shape)
    axes.push_back({"position", static_cast<size_t>(length), stride /= length, 1});

  std::vector<Factor> factors;
  if (channels != Channels::none && axes.size() > 1) {
    const auto own = channels == Channels::first ? axes.begin() : axes.end() - 1;
    const CutAxis of_channels{"channel", own->length, own->stride, std::min(own->length, kMostChannels)};
    axes.erase(own);
    if (of_channels.length > 1) add_regions({&of_channels, 1}, features.inputs(), factors);
  }
  if (axes.size() == 1) axes[0].noun = "step";
  if (axes.size() == 2) std::tie(axes[0].noun, axes[1].noun) = std::pair("row", "column");
  for (CutAxis& axis : axes)
    axis.stretches = std::min<size_t>(axis.length, axes.size() == 1 ? 16 : axes.size() == 2 ? 4 : 2);
  add_regions(axes, features.inputs(), factors);
  return factors;
}

}  // namespace manyfit::explanation
