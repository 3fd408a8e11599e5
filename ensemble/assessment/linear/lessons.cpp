#include "ensemble/assessment/linear/lessons.hpp"

#include <algorithm>

#include "ensemble/assessment/fingerprint.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

std::shared_ptr<const RowList> owned(RowList rows) { return std::make_shared<const RowList>(std::move(rows)); }
std::shared_ptr<const RowList> borrowed(const RowList& rows) { return {std::shared_ptr<void>(), &rows}; }

/// Each member of a bootstrap has its own rows, which are too many to follow.
std::vector<Lesson> lessons_by_folds(const RowList& all, const RowList& scored) {
  constexpr size_t kFolds = 5;
  const auto fold_of = [](uint32_t row) { return Random{}.draw(Purpose::folds, row).word[0] % kFolds; };
  std::vector<Lesson> lessons;
  for (size_t fold = 0; fold < kFolds; ++fold) {
    RowList train = all;
    std::erase_if(train, [&](uint32_t row) { return fold_of(row) == fold; });
    lessons.push_back({owned(std::move(train)),
                       indices_where<uint32_t>(scored.size(), [&](size_t i) { return fold_of(scored[i]) == fold; })});
  }
  return lessons;
}

/// A row goes to the first split that validates on it.
std::vector<Lesson> lessons_by_splits(const TrainingData& data, const RowList& scored) {
  std::vector<bool> taken(scored.size());
  std::vector<Lesson> lessons;
  for (const Split& split : data.splits) {
    RowList places;
    for (const uint32_t row : split.valid) {
      const size_t place = std::ranges::lower_bound(scored, row) - scored.begin();
      if (place == scored.size() || scored[place] != row || taken[place]) continue;
      taken[place] = true;
      places.push_back(place);
    }
    lessons.push_back({borrowed(split.train), std::move(places)});
  }
  return lessons;
}

}  // namespace

std::vector<Lesson> lessons_for(const Model& model, const TrainingData& data, const RowList& scored, bool validated) {
  if (!validated) return {{owned(trained_rows(model, data)), row_range(0, scored.size())}};
  const bool out_of_bag = data.bootstrap_seed && data.splits[0].valid.empty();
  std::vector lessons = out_of_bag ? lessons_by_folds(data.splits[0].train, scored) : lessons_by_splits(data, scored);
  std::erase_if(lessons, [](const Lesson& lesson) { return lesson.places.empty(); });
  return lessons;
}

std::vector<Lesson> in_pairs(const std::vector<Lesson>& lessons, size_t rows_of_data) {
  std::vector<Lesson> pairs;
  for (size_t i = 0; i < lessons.size(); i += 2) {
    Lesson& both = pairs.emplace_back(lessons[i]);
    if (i + 1 == lessons.size()) break;
    std::vector<bool> in_other(rows_of_data);
    for (const uint32_t row : *lessons[i + 1].train) in_other[row] = true;
    both.train = owned(collect_if<uint32_t>(
        *both.train, [&](uint32_t row) -> bool { return in_other[row]; }, std::identity()));
    std::ranges::copy(lessons[i + 1].places, std::back_inserter(both.places));
  }
  return pairs;
}

const RowList& most_rows_of(const std::vector<Lesson>& lessons) {
  return *std::ranges::max_element(lessons, {}, [](const Lesson& own) { return own.train->size(); })->train;
}

}  // namespace manyfit
