#include "ensemble/assessment/held_out.hpp"

#include <algorithm>
#include <map>

#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// Calls `use(members, split)` for each set of members that are scored on the same rows, stack after stack.
void for_each_split(const Model& model, const Scoring& scoring, std::span<const size_t> members,
                    const std::function<void(std::span<const size_t>, const Split&)>& use) {
  const bool out_of_bag = scoring.data.bootstrap_seed && scoring.data.splits[0].valid.empty();
  std::map<size_t, std::vector<size_t>> sets;
  for (const size_t member : stack_after_stack(model, members)) {
    sets[out_of_bag ? member : model.members[member].id % scoring.data.splits.size()].push_back(member);
  }
  for (const auto& [key, set] : sets) use(set, *scoring.data.rows_of(model.members[set.front()].id));
}

/// Predictor::run on scoring_rows(split, scoring.most_rows), for members that come stack after stack.
void run_held_out(const Model& model, const Scoring& scoring, std::span<const size_t> members, const Split& split,
                  const Predictor::Take& take, const Predictor::Intercept& watch = {}) {
  const size_t outputs = model.features.outputs();
  const RowList rows = scoring_rows(split, scoring.most_rows);
  const RowList places = thinned(row_range(0, split.halved.size()), scoring.most_rows);
  const size_t cut = scoring_rows_of_first_half(split, scoring.most_rows);
  for (size_t half = cut > 0 ? 0 : 1; half < kHalves; ++half) {
    const size_t first = half == 0 ? 0 : cut;
    const auto in_whole = [first, half](Predictor::Piece piece) {
      piece.first_row += first;
      piece.half = half;
      return piece;
    };
    const auto take_stored = [&](const Predictor::Piece& piece, std::span<float> values) {
      for (size_t i = 0; i < piece.members; ++i) {
        const MemberState& member = model.members[members[piece.first_member + i]];
        if (!member.has_stand_in_outputs()) continue;
        if (member.stand_ins.size() != split.halved.size() * outputs)
          refuse("The model is damaged: member {} has predictions of other rows than it validated on.", member.id);
        for (size_t row = 0; row < piece.rows; ++row) {
          std::copy_n(&member.stand_ins[places[first + piece.first_row + row] * outputs], outputs,
                      &values[(i * piece.rows + row) * outputs]);
        }
      }
      if (watch) watch(in_whole(piece), values);
    };
    Predictor(model, scoring.device, members,
              [half](const MemberState& member) { return weights_for_half(member, half); })
        .run(
            scoring.data.arrays, {static_cast<uint32_t>((half == 0 ? cut : rows.size()) - first), rows.data() + first},
            [&](const Predictor::Piece& piece) { take(in_whole(piece)); }, take_stored);
  }
}

}  // namespace

HeldOutScores score_held_out(const Model& model, const Scoring& scoring) {
  auto members = indices_where(model.members.size(), [&](size_t i) { return model.members[i].share > 0; });
  const bool validated = std::ranges::any_of(members, [&](size_t i) { return model.members[i].valid_rows > 0; });
  if (validated) std::erase_if(members, [&](size_t member) { return model.members[member].valid_rows == 0; });

  // Members of different splits may share rows, so first find the rows that any of them has.
  std::vector<bool> judged(scoring.data.arrays.rows);
  for_each_split(model, scoring, members, [&](std::span<const size_t> /*set*/, const Split& split) {
    for (const uint32_t row : scoring_rows(split, scoring.most_rows)) judged[row] = true;
  });
  auto rows = indices_where<uint32_t>(judged.size(), [&](size_t row) { return judged[row]; });

  const Head head(model.features);
  ScoredRows all{Truth(model.features, scoring.data.arrays, view_of(rows), scoring.check_cancel),
                 Mixture::compact(head, rows.size())};
  std::vector<double> shares(rows.size());
  bool mixes = false;
  for_each_split(model, scoring, members, [&](std::span<const size_t> set, const Split& split) {
    const RowList own = scoring_rows(split, scoring.most_rows);
    double share = 0;
    for (const size_t member : set) share += model.members[member].share;
    const auto mix_in = [&](size_t first_row, size_t count, const Mixture& block) {
      for (size_t i = 0; i < count; ++i) {
        const size_t place = std::ranges::lower_bound(rows, own[first_row + i]) - rows.begin();
        mixes |= set.size() > 1 || shares[place] > 0;
        shares[place] += share;
        all.mixture.blend(place * head.width, block, i * head.width, head.width, share / shares[place]);
      }
    };
    score_pieces(
        model, set, Truth(model.features, scoring.data.arrays, view_of(own), scoring.check_cancel),
        [&](const Predictor::Take& take) { run_held_out(model, scoring, set, split, take); }, mix_in, all.scores);
  });
  return {validated, std::move(rows), std::move(all), mixes};
}

void predict_held_out(const Model& model, const Scoring& scoring, std::span<const size_t> members,
                      const std::function<void(size_t, std::span<const double>, const Truth&)>& take) {
  constexpr size_t kValuesAtOnce = 1 << 22;
  const size_t width = Head(model.features).width;
  for_each_split(model, scoring, members, [&](std::span<const size_t> set, const Split& split) {
    const RowList rows = scoring_rows(split, scoring.most_rows);
    const Truth truth(model.features, scoring.data.arrays, view_of(rows));
    const size_t each = rows.size() * width;
    while (!set.empty()) {
      const size_t count = std::clamp<size_t>(kValuesAtOnce / each, 1, set.size());
      std::vector<double> values(count * each);
      run_held_out(model, scoring, set.first(count), split, [&](const Predictor::Piece& piece) {
        for (size_t i = 0; i < piece.members; ++i) {
          std::ranges::copy(piece.of(i), &values[(piece.first_member + i) * each + piece.first_row * width]);
        }
      });
      parallel_for(count,
                   [&](size_t i, int /*worker*/) { take(set[i], std::span(values).subspan(i * each, each), truth); });
      set = set.subspan(count);
    }
  });
}

void shrink_stand_ins(Model& model, const Scoring& scoring) {
  const size_t outputs = model.features.outputs();
  const auto members = indices_where(model.members.size(), [&](size_t i) {
    return model.members[i].valid_rows * outputs < model.members[i].stand_ins.size();
  });
  for_each_split(model, scoring, members, [&](std::span<const size_t> set, const Split& split) {
    std::vector kept(set.size(), std::vector<float>(split.halved.size() * outputs));
    const auto keep = [&](const Predictor::Piece& piece, std::span<float> values) {
      const size_t each = piece.rows * outputs;
      for (size_t i = 0; i < piece.members; ++i)
        std::copy_n(&values[i * each], each, &kept[piece.first_member + i][piece.first_row * outputs]);
    };
    run_held_out(
        model, scoring, set, split, [&](const Predictor::Piece& /*piece*/) { scoring.check_cancel(); }, keep);
    for (size_t i = 0; i < set.size(); ++i) model.members[set[i]].stand_ins = std::move(kept[i]);
  });
}

}  // namespace manyfit
