// The report's page: what the model is, its cards in order, and how it was made.
#include <set>

#include <fmt/ranges.h>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/command.hpp"
#include "ensemble/export/pages/style.hpp"
#include "ensemble/export/pages/text.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {
namespace {

std::vector<std::string> columns_with(Role role, const Features& features) {
  const auto has_role = [&](const FeatureColumn& column) { return column.role == role; };
  return collect_if<std::string>(features.columns, has_role, &FeatureColumn::name);
}

std::string task_of(const Features& features) {
  if (features.task == Task::regression) return "Regression";
  if (features.targets.size() > 1) return "Multi-label classification";
  return "Classification into " + in_words(features.classes().size(), "class", "classes");
}

Html header_of(const Model& model) {
  const Features& features = model.features;
  Html cautions;
  if (!model.complete) cautions += caution("Training was cut short, by a signal or a time limit.");
  std::vector<std::string> diverged;
  for (const MemberState& member : model.members) {
    if (member.status == Status::diverged) diverged.push_back(std::to_string(member.id));
  }
  if (!diverged.empty()) {
    cautions += caution({"{} {} diverged, and {} left out.", diverged.size() == 1 ? "Member" : "Members",
                         first_few(diverged, 10), diverged.size() == 1 ? "is" : "are"});
  }
  if (!model.diagnostics) {
    cautions += caution(
        "This model has no scores: it was merged without <code>--data</code>, or stopped before it was "
        "scored. <code>manyfit evaluate</code> scores it on a table.");
  }
  return {
      "<header><p class=\"brand\">manyfit report</p><h1>Predicting {}</h1>\n<p>{}, from {} and {}, by "
      "{}.</p>{}</header>\n",
      first_few(features.target_names(), 3),
      task_of(features),
      in_words(features.rows, "row"),
      in_words(columns_with(Role::feature, features).size(), "feature"),
      in_words(predicting_members(model), "neural network"),
      cautions};
}

/// "60 finished, 4 stopped"
Html fates_of(const Model& model) {
  std::map<Status, size_t> counts;
  for (const MemberState& member : model.members) ++counts[member.status];
  Html text;
  for (const auto& [status, count] : counts)
    text += {"{}{} {}", text.empty() ? "" : ", ", whole(count), to_string(status)};
  return text;
}

/// Of the members that predict: "0.001 / 0.01", or how many values there are.
Html values_of(const Model& model, const char* setting) {
  constexpr size_t kMost = 4;
  std::set<Setting> values;
  for (const MemberState& member : model.members) {
    const Settings& settings = model.settings[member.settings_index];
    if (const auto found = settings.find(setting); member.share > 0 && found != settings.end())
      values.insert(found->second);
  }
  if (values.size() > kMost) return {"{} different", whole(values.size())};
  Html text;
  for (const Setting& value : values) text += {"{}{}", text.empty() ? "" : " / ", name(to_string(value))};
  return text;
}

Html fact(std::string_view term, const Html& text) {
  return text.empty() ? Html() : Html("<dt>{}</dt><dd>{}</dd>\n", term, text);
}

Html layers_card(const Model& model) {
  constexpr size_t kMostNetworks = 4;
  if (model.layers.empty()) return {};
  Html tables;
  for (size_t shown = 0; const auto& [network, layers] : model.layers) {
    if (++shown > kMostNetworks) break;
    HtmlTable table({"Layer", "Output", "Parameters"});
    double parameters = 0;
    for (const detail::LayerRecord& layer : layers) {
      const auto own = static_cast<double>(layer.parameters);
      table.add({{R"(<span style="margin-left:{}em">{}</span>)", layer.depth, name(layer.text)},
                 cell(fmt::format("{}", fmt::join(layer.shape, " × "))),
                 cell(own > 0 ? whole(own) : "")});
      parameters += own;
    }
    table.add({"In all", "", cell(whole(parameters))});
    tables += table.html();
  }
  if (model.layers.size() > kMostNetworks)
    tables +=
        {R"(<p class="note"><code>manyfit inspect</code> lists all {} networks.</p>)", whole(model.layers.size())};
  return card("Layers", tables);
}

Html making_card(const Model& model) {
  constexpr size_t kMostNames = 12;
  const Features& features = model.features;
  Html data = fact("Data", first_few(data_files_of(model), 3));
  data += fact("Features", first_few(columns_with(Role::feature, features), kMostNames));
  data += fact("Left out", first_few(columns_with(Role::ignored, features), kMostNames));
  data += fact("Weights", first_few(columns_with(Role::weight, features), 1));
  if (features.log_target()) data += fact("Predicts", "the median, since it learned the logarithm");
  data += fact("Threshold",
               first_few(collect<std::string>(model.thresholds, [](double own) { return figure(own); }), kMostNames));
  data += fact("Members", fates_of(model));
  data += fact("Recipe",
               {"{}, with the loss {} and the seed {}", name(model.recipe), name(features.loss_name()), model.seed});
  data += fact("Engine", {"{} on {}", name(model.engine), first_few(model.devices, 4)});
  Html settings;
  for (const char* setting : {"network", "hidden", "activation", "optimizer", "lr", "batch_size", "epochs"})
    settings += fact(setting, values_of(model, setting));

  const Reproduction reproduction = reproduction_of(model);
  Html lines;
  for (const std::string& line : reproduction.lines) lines += {"{}\n", line};
  return card(
      "How it was made",
      {R"(<div class="pair"><dl>{}</dl><dl>{}</dl></div><h3>To make it again</h3><pre>{}</pre><p class="note">{}</p>)",
       data, settings, lines, reproduction.remarks},
      true);
}

Html page_of(const Model& model, const Explanation& explanation) {
  const auto if_scored = [&](Html (*own)(const Model&)) { return model.diagnostics ? own(model) : Html(); };
  Html cards;
  for (const Html& own : {if_scored(headline_card), groups_card(model), curves_card(model), if_scored(size_card),
                          if_scored(calibration_card), if_scored(fit_card), if_scored(precision_card),
                          if_scored(lift_card), importance_card(explanation), dependence_card(model, explanation),
                          if_scored(profiles_card), leaderboard_card(model), settings_card(model),
                          if_scored(breakdown_card), if_scored(metrics_card), layers_card(model), making_card(model)}) {
    cards += own;
  }
  if (explanation.rows == 0) {
    cards += R"(<p class="note wide"><code>manyfit explain MODEL DATA</code> with <code>--out FILE.html</code> adds )"
             "the features' importance and partial dependence.</p>";
  }
  return {R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · manyfit report</title>
<style>{}</style>
</head>
<body>
{}<main>
{}</main>
</body>
</html>
)",
          printable(model.features.target(0).name, 60), Html(kStyleSheet), header_of(model), cards};
}

}  // namespace
}  // namespace manyfit::pages

namespace manyfit {

void write_report(const Export& what, detail::AtomicFile& file) {
  file.write(pages::page_of(what.model, what.options.explanation.value_or(Explanation())).markup());
}

}  // namespace manyfit
