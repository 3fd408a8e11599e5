#include "ensemble/training/held_out.hpp"

#include <algorithm>
#include <map>

#include "ensemble/training/where.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// Calls `use(members, split)` for each set of members that are scored on the same rows.
void for_each_split(const Job& job, const Model& model, std::span<const size_t> members,
                    const std::function<void(std::span<const size_t>, const Split&)>& use) {
  const bool out_of_bag = job.options().bootstrap && job.splits()[0].valid.empty();
  std::map<size_t, std::vector<size_t>> sets;
  for (const size_t member : members) {
    sets[out_of_bag ? member : model.members[member].id % job.splits().size()].push_back(member);
  }
  for (const auto& [key, set] : sets) use(set, *job.rows_of(model.members[set.front()].id));
}

}  // namespace

HeldOutVerdicts judge_held_out(const Job& job, const Model& model, size_t most_rows) {
  std::vector<size_t> members;
  bool validated = false;
  for (size_t i = 0; i < model.members.size(); ++i) {
    if (model.members[i].share > 0) members.push_back(i);
    validated |= model.members[i].share > 0 && model.members[i].valid_rows > 0;
  }
  if (validated) std::erase_if(members, [&](size_t member) { return model.members[member].valid_rows == 0; });

  // Members of different splits may share rows, so first find the rows that any of them has.
  std::vector<bool> judged(job.dataset().rows);
  for_each_split(job, model, members, [&](std::span<const size_t> /*set*/, const Split& split) {
    for (const uint32_t row : scoring_rows(split, most_rows)) judged[row] = true;
  });
  RowList rows;
  for (uint32_t row = 0; row < judged.size(); ++row) {
    if (judged[row]) rows.push_back(row);
  }

  const size_t width = Head(model.features).width;
  Verdicts all{Truth(model.features, job.dataset(), view_of(rows)), Mixture(rows.size() * width)};
  std::vector<double> shares(rows.size());
  for_each_split(job, model, members, [&](std::span<const size_t> set, const Split& split) {
    const RowList own = scoring_rows(split, most_rows);
    Predictor predictor(model, backend_request(job.options()), set);
    const Verdicts verdicts = judge(predictor, job.dataset(), view_of(own));
    double share = 0;
    for (const size_t member : set) share += model.members[member].share;
    for (size_t i = 0; i < own.size(); ++i) {
      const size_t place = std::ranges::lower_bound(rows, own[i]) - rows.begin();
      shares[place] += share;
      all.mixture.blend(place * width, verdicts.mixture, i * width, width, share / shares[place]);
    }
    std::ranges::copy(verdicts.members, std::back_inserter(all.members));
    for (const auto& [size, ensembles] : verdicts.by_size) {
      std::ranges::copy(ensembles, std::back_inserter(all.by_size[size]));
    }
  });
  return {validated, std::move(rows), std::move(all)};
}

void predict_held_out(const Job& job, const Model& model, std::span<const size_t> members,
                      const std::function<void(size_t, std::span<const double>, const Truth&)>& take) {
  constexpr size_t kValuesAtOnce = 1 << 22;
  const size_t width = Head(model.features).width;
  for_each_split(job, model, members, [&](std::span<const size_t> set, const Split& split) {
    const RowList rows = scoring_rows(split);
    const Truth truth(model.features, job.dataset(), view_of(rows));
    const size_t each = rows.size() * width;
    while (!set.empty()) {
      const size_t count = std::clamp<size_t>(kValuesAtOnce / each, 1, set.size());
      Predictor predictor(model, backend_request(job.options()), set.first(count));
      std::vector<double> values(count * each);
      predictor.run(job.dataset(), view_of(rows), [&](const Predictor::Piece& piece) {
        for (size_t i = 0; i < piece.members; ++i) {
          std::ranges::copy(piece.of(i), &values[(piece.first_member + i) * each + piece.first_row * width]);
        }
      });
      parallel_for(count, [&](size_t i, int /*worker*/) {
        take(predictor.members()[i], std::span(values).subspan(i * each, each), truth);
      });
      set = set.subspan(count);
    }
  });
}

}  // namespace manyfit
