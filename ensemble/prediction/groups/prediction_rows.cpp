#include "ensemble/prediction/groups/prediction_rows.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/prediction/prediction.hpp"

namespace manyfit {
namespace {

/// Calls `use(field)` for each that is [rows, ...].
void for_each_row_field(const auto& use) {
  using P = Prediction;
  for (const auto field : {&P::mean, &P::std, &P::std_model, &P::std_noise, &P::quantiles, &P::entropy,
                           &P::mutual_information, &P::lower, &P::upper}) {
    use(field);
  }
  use(&P::label);
  use(&P::in_set);
}

template <class T>
void scatter_rows(const T* from, size_t width, std::span<const uint32_t> places, T* to) {
  for (size_t i = 0; i < places.size(); ++i) std::copy_n(from + i * width, width, to + places[i] * width);
}

}  // namespace

Prediction blank_prediction(const Model& model, size_t rows, bool with_intervals, std::vector<int> member_ids) {
  const Head head(model.features);
  const size_t cells = rows * head.targets;
  Prediction blank = to_prediction(model, Mixture(head, 0));
  blank.rows = rows;
  blank.mean.resize(rows * head.means, NAN);
  blank.per_member.resize(member_ids.size() * blank.mean.size(), NAN);
  blank.member_ids = std::move(member_ids);
  if (head.classes > 0) {
    blank.label.resize(cells, -1);
    blank.entropy = blank.mutual_information = std::vector<double>(cells, NAN);
    blank.in_set.resize(with_intervals ? blank.mean.size() : 0);
    return blank;
  }
  blank.std = blank.std_model = blank.std_noise = blank.mean;
  blank.quantiles.resize(cells * head.levels, NAN);
  blank.per_member_std = blank.per_member;
  if (with_intervals) blank.lower = blank.upper = blank.mean;
  return blank;
}

void place_rows(const Prediction& part, std::span<const uint32_t> places, Prediction& all) {
  for_each_row_field([&](auto field) {
    scatter_rows((part.*field).data(), (part.*field).size() / part.rows, places, (all.*field).data());
  });
  const size_t width = part.outputs.size();
  for (size_t i = 0; i < part.member_ids.size(); ++i) {
    const size_t member = std::ranges::lower_bound(all.member_ids, part.member_ids[i]) - all.member_ids.begin();
    for (const auto field : {&Prediction::per_member, &Prediction::per_member_std}) {
      if ((part.*field).empty()) continue;
      scatter_rows(&(part.*field)[i * part.rows * width], width, places, &(all.*field)[member * all.rows * width]);
    }
  }
}

Prediction some_rows(const Model& model, const Prediction& all, RowRange rows) {
  Prediction some = blank_prediction(model, rows.count);
  for_each_row_field([&](auto field) {
    const size_t width = (all.*field).size() / all.rows;
    std::copy_n((all.*field).data() + rows.first * width, (some.*field).size(), (some.*field).data());
  });
  return some;
}

}  // namespace manyfit
