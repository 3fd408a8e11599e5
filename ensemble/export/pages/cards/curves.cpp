// The members' learning curves, as a median and a band whatever their number.
#include <algorithm>
#include <cmath>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/plot.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit::pages {
namespace {

/// Up to this many members, the band holds them all.
constexpr size_t kFewMembers = 10;

using Curve = std::vector<Point>;

struct Band {
  Curve lower, median, upper;
};

/// Members keep different epochs, so each is read between its own points. None where it was not in training.
std::optional<double> loss_at(const Curve& curve, double epoch) {
  const auto next = std::ranges::lower_bound(curve, epoch, {}, &Point::x);
  if (next != curve.end() && next->x == epoch) return next->y;
  if (next == curve.end() || next == curve.begin()) return std::nullopt;
  const Point before = *std::prev(next);
  return std::lerp(before.y, next->y, (epoch - before.x) / (next->x - before.x));
}

/// At the epochs of the curve that goes furthest.
Band band_of(const std::vector<Curve>& curves) {
  if (curves.empty()) return {};
  const double tail = curves.size() <= kFewMembers ? 0 : 0.1;
  const auto reach = [](const Curve& curve) { return std::pair(curve.back().x, curve.size()); };
  Band band;
  for (const Point& point : *std::ranges::max_element(curves, {}, reach)) {
    std::vector<double> losses;
    for (const Curve& curve : curves) {
      if (const auto loss = loss_at(curve, point.x)) losses.push_back(*loss);
    }
    band.lower.push_back({point.x, quantile(losses, tail)});
    band.median.push_back({point.x, quantile(losses, 0.5)});
    band.upper.push_back({point.x, quantile(losses, 1 - tail)});
  }
  return band;
}

Html curves_plot(const Band& train, const Band& valid, const Features& features) {
  constexpr double kManyEpochs = 500;
  std::vector<double> losses;
  for (const Curve* edge : {&train.lower, &train.upper, &valid.lower, &valid.upper})
    std::ranges::transform(*edge, std::back_inserter(losses), &Point::y);
  const double last = train.median.back().x;
  Axis epochs = last > kManyEpochs ? Axis(1, last, Axis::Spacing::logarithmic) : Axis(0, last);
  epochs.keep_whole_ticks();

  const bool scaled = features.task == Task::regression && features.scale != Scale::none &&
                      features.target_scaling == TargetScaling::usual;
  Plot plot(epochs, "epoch", Axis::around(losses, 8),
            {"{} loss{}", name(features.loss_name()), scaled ? ", scaled" : ""});
  plot.band(train.lower, train.upper, Ink::main);
  plot.band(valid.lower, valid.upper, Ink::second);
  plot.line(train.median, Ink::main);
  plot.line(valid.median, Ink::second);
  plot.add_to_legend(Ink::main, "training");
  if (!valid.median.empty()) plot.add_to_legend(Ink::second, "validation");
  return plot.html("The members' loss by epoch");
}

}  // namespace

Html curves_card(const Model& model) {
  const Html title = "Learning curves";
  std::vector<Curve> train;
  std::vector<Curve> valid;
  std::vector<double> best_epochs;
  for (const MemberState& member : model.members) {
    if (member.share == 0 || member.curve.size() == 0) continue;
    train.emplace_back();
    Curve validated;
    for (const auto& [epoch, train_loss, valid_loss] : member.curve.points()) {
      train.back().push_back({static_cast<double>(epoch), train_loss});
      if (valid_loss) validated.push_back({static_cast<double>(epoch), *valid_loss});
    }
    if (!validated.empty()) valid.push_back(std::move(validated));
    if (member.best_epoch) best_epochs.push_back(*member.best_epoch);
  }
  if (train.empty())
    return card(title, R"(<p class="note">No member that predicts has trained for a whole epoch.</p>)", true);

  Html note;
  if (train.size() > 1) {
    note += {"The median of the {} members that predict, in a band that holds {}. ", whole(train.size()),
             train.size() <= kFewMembers ? "them all" : "the middle 80%"};
  }
  if (std::ranges::any_of(train, [&](const Curve& curve) { return curve.back().x != train.front().back().x; }))
    note += "A member leaves the band when it stops. ";
  if (best_epochs.empty() && !valid.empty()) note += "With <code>--patience</code>, every epoch is validated.";
  if (!best_epochs.empty()) {
    const auto [first, last] = std::ranges::minmax(best_epochs);
    const Html epochs = first == last ? Html("{}", whole(first)) : Html("from {} to {}", whole(first), whole(last));
    if (best_epochs.size() < train.size()) {
      note += {"Of them, {} kept the weights of their best epoch, {}, and the others their last.",
               whole(best_epochs.size()), epochs};
    } else {
      note += first == last ? Html("The weights of epoch {} were kept.", epochs)
                            : Html("Each kept the weights of its best epoch, {}.", epochs);
    }
  }
  return card(title,
              {R"({}<p class="note">{}</p>)", curves_plot(band_of(train), band_of(valid), model.features), note});
}

}  // namespace manyfit::pages
