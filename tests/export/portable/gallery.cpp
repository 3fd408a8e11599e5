#include "tests/export/portable/gallery.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <manyfit/sweep.hpp>

#include "ensemble/model/model.hpp"
#include "lib/io/table/table_data.hpp"
#include "lib/program/lowering/lower.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::test {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kRows = 120;
constexpr size_t kNewRows = 16;

/// Spread over (-1, 1), and unlike for each `column`.
double wobble(size_t row, int column) { return std::sin(static_cast<double>(row * row + 1) * (column + 1.37)); }

Cells numbers(std::string name, size_t rows, const std::function<double(size_t)>& of) {
  Cells cells{std::move(name)};
  for (size_t row = 0; row < rows; ++row) cells.numbers.push_back(of(row));
  return cells;
}

Cells cycle(std::string name, size_t rows, const Texts& labels) {
  Cells cells{std::move(name)};
  for (size_t row = 0; row < rows; ++row) cells.texts.push_back(labels[row % labels.size()]);
  return cells;
}

Table table_of(const std::vector<Cells>& columns, bool is_array) {
  Table table;
  for (const Cells& cells : columns) {
    if (is_array && cells.name == "x") {
      table.add_matrix({cells.numbers.begin(), cells.numbers.end()}, cells.width);
    } else if (cells.name == "when") {
      table.add_dates(cells.name, cells.numbers);
    } else {
      cells.texts.empty() ? table.add_column(cells.name, cells.numbers) : table.add_column(cells.name, cells.texts);
    }
  }
  return table;
}

struct Data {
  std::vector<Cells> train;  ///< the features; a model adds its targets
  std::vector<Cells> fresh;
  bool is_array = false;
};

/// Each kind of column, with gaps in training and without.
Data mixed_table() {
  Texts towns;
  for (int i = 0; i < 12; ++i) towns.push_back(fmt::format("town {}", i));
  const auto columns = [](size_t rows, const Texts& colours, const Texts& places) {
    return std::vector{numbers("a", rows, [](size_t row) { return wobble(row, 0); }), cycle("colour", rows, colours),
                       numbers("gaps", rows, [](size_t row) { return row % 7 == 3 ? NAN : 5e8 + wobble(row, 1); }),
                       numbers("when", rows, [](size_t row) { return row % 9 == 4 ? NAN : 1.6e9 + 7e5 * row; }),
                       cycle("town", rows, places)};
  };
  Data data{columns(kRows, {"red", "green", "blue", "", "red"}, towns),
            columns(kNewRows, {"red", "", "mauve", "GREEN", "NA", "blue", "Blue", " red", "blue ", " ?"},
                    {"town 3", "nowhere", "", "town 11", " town 5"})};
  data.fresh[0].numbers[1] = NAN;
  return data;
}

Data with_extremes(Data data) {
  for (size_t row = 2; const double value : {1e4, -1e300, double{INFINITY}}) data.fresh[0].numbers[row++] = value;
  return data;
}

/// Its second column has gaps, the third is constant, and the fourth has codes.
Data array() {
  const auto matrix = [](size_t rows, size_t codes) {
    Cells x = numbers("x", 4 * rows, [=](size_t i) -> double {
      const size_t row = i / 4;
      const double cells[]{wobble(row, 0), row % 5 == 0 ? NAN : 30 * wobble(row, 1), 7,
                           row % 11 == 6 ? NAN : 10.0 * static_cast<double>(row % codes)};
      return static_cast<float>(cells[i % 4]);
    });
    x.width = 4;
    return x;
  };
  return {{matrix(kRows, 3)}, {matrix(kNewRows, 4)}, true};
}

Data with_column(Data data, const std::string& name, const std::function<double(size_t)>& of) {
  data.train.push_back(numbers(name, kRows, of));
  data.fresh.push_back(numbers(name, kNewRows, of));
  return data;
}

/// Names and labels that mean something in C, or that become the same identifier.
const Texts kAwkward{"*/ #error /*", "say \"no\"", "back\\", "?\?/", "two\nlines", "größe 面积", "\u202Eevil", "%s{0}"};

Data awkward_table() {
  Data data;
  Texts names = kAwkward;
  names.insert(names.end(), {"int", "NAN", "errno", "a b", "a-b", "a_b_2", "2x", "_0", "__1", "y_p"});
  for (int column = 0; const std::string& name : names)
    data = with_column(data, name, [index = column++](size_t row) { return wobble(row, index); });
  data.train.push_back(cycle("<script>", kRows, kAwkward));
  data.fresh.push_back(cycle("<script>", kNewRows, kAwkward));
  return data;
}

Cells value(std::string name, double shift = 0, int column = 0) {
  return numbers(std::move(name), kRows, [=](size_t row) { return shift + 3 * wobble(row, column) + wobble(row, 9); });
}

Cells label(std::string name, const Texts& classes, int column = 0) {
  Cells cells{std::move(name)};
  for (size_t row = 0; row < kRows; ++row)
    cells.texts.push_back(classes[static_cast<size_t>((wobble(row, column) + 1) / 2.001 * classes.size())]);
  return cells;
}

/// Collects a Prediction's fields as an export names and groups them.
class Expected {
 public:
  Expected(const Ensemble& model, bool is_array) : model_(model), names_(model.targets()) {
    if (is_array && names_.size() > 1) names_ = {"y"};
  }

  /// `field` is [rows, targets, stride]: takes `count` of each stride, from `first`.
  template <class T>
  void add(const std::string& suffix, const std::vector<T>& field, size_t stride = 1, size_t first = 0,
           size_t count = 1) {
    const size_t targets = model_.targets().size();
    for (size_t group = 0; group < names_.size() && !field.empty(); ++group) {
      Cells cells{.name = names_[group] + suffix,
                  .width = targets / names_.size() * count,
                  .tolerance = 1e-4 * model_of(model_).features.target(group).linear_scaling().scale};
      for (size_t i = 0; i < field.size(); ++i) {
        if (i / stride % names_.size() != group || i % stride - first >= count) continue;
        if constexpr (std::is_same_v<T, std::string>) {
          cells.texts.push_back(field[i]);
        } else {
          cells.numbers.push_back(field[i]);
        }
      }
      outputs.push_back(cells);
    }
  }

  std::vector<Cells> outputs;

 private:
  const Ensemble& model_;
  Texts names_;
};

std::vector<Cells> outputs_of(const Ensemble& model, const Prediction& prediction, bool is_array, bool uncertainty) {
  Expected expected(model, is_array);
  if (model.task() == Task::classification) {
    Texts labels;
    for (const int index : prediction.label) labels.push_back(prediction.outputs[index]);
    const size_t classes = model.classes().size();
    expected.add("", labels);
    expected.add("_p", prediction.mean, classes, 0, classes);
    expected.add("_set", prediction.in_set, classes, 0, classes);
    if (uncertainty) expected.add("_entropy", prediction.entropy);
    if (uncertainty) expected.add("_mutual_information", prediction.mutual_information);
    return expected.outputs;
  }
  expected.add("", prediction.mean);
  expected.add("_std", prediction.std);
  const std::vector<double>& levels = prediction.quantile_levels;
  for (size_t i = 0; i < levels.size(); ++i)
    expected.add(fmt::format("_q{}", levels[i]), prediction.quantiles, levels.size(), i);
  expected.add("_lower", prediction.lower);
  expected.add("_upper", prediction.upper);
  if (uncertainty) expected.add("_std_model", prediction.std_model);
  if (uncertainty) expected.add("_std_noise", prediction.std_noise);
  return expected.outputs;
}

/// Windows and operands that a format's own operators do not take as they are.
std::vector<conformance::Operation> awkward_layers() {
  using X = const conformance::Operands&;
  return {
      {"cutting",
       [](X x) {
         return conv(x.image(), x.weight({3, 2, 2, 2}), {{1, 2}, {-1, 4}, {3, -4}});
       }},
      {"a shared filter",
       [](X x) {
         return conv(x.a, x.graph.constant({1, -2, 3, 1}, {2, 1, 2}), {.groups = 2});
       }},
      {"leading axes",
       [](X x) {
         return transpose(conv(transpose(x.image(), {1, 0, 2, 3}), x.weight({3, 2, 2})), {1, 0, 2, 3});
       }},
      {"wide padding",
       [](X x) {
         return avg_pool(x.a, {2}, {{1}, {3}, {-1}});
       }},
      {"dilated pooling",
       [](X x) {
         return max_pool(x.image(), {2, 2}, {.padding = {1, 0}, .dilation = {1, 2}});
       }},
      {"sequences side by side",
       [](X x) {
         const graph::Tensor state = sin(slice(sum(x.image(), 2), 2, 0, 2));
         return detail::lstm({transpose(x.image()), x.weight({8, x.m}), x.weight({8, 2}, "hidden"),
                              x.weight({8}, "bias"), state, -state},
                             true);
       }},
  };
}

/// Gives the members networks of their own: each operation that a model may hold, or its derivative.
Ensemble with_operations(Model model, const std::vector<conformance::Operation>& operations, int order) {
  const MemberState like = model.members[0];
  model.members.clear();
  model.networks.clear();
  for (const conformance::Operation& operation : operations) {
    graph::Graph graph;
    const graph::Tensor x = graph.input("x", {graph::kRows, static_cast<int64_t>(model.features.inputs())});
    // Without the sine, tract would divide the product among the parts of a concatenation, and fail on nested ones.
    graph.output(graph.dense("out", sin(use_of(operation, graph, x, 2, 3, order)), 1));
    const Network network(graph);
    if (!predicts_row_by_row(network)) continue;
    for (int twice = 0; twice < 2; ++twice) {
      MemberState& member = model.members.emplace_back(like);
      member.id = static_cast<int>(model.members.size());
      member.network = model.networks.size();
      member.weights.resize(network.parameters());
      network.initial_weights({0, static_cast<uint32_t>(member.id)}, member.weights);
    }
    model.networks.push_back(network);
  }
  model.share_equally(model.with_weights());
  return to_ensemble(model);
}

/// `settings` are NAME=VALUE. A model with held-out rows is exported with all that can be asked for.
Exhibit exhibit(std::string name, Data data, const std::vector<Cells>& targets, const Texts& settings) {
  Options options{
      .members = 3, .recipe = "plain", .hidden = {7}, .lr = 0.01, .batch_size = 16, .epochs = 4, .threads = 1};
  for (const std::string& setting : settings)
    options.set(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
  if (options.network) options.hidden = {};
  for (const Cells& target : targets) {
    options.target.push_back(target.name);
    data.train.push_back(target);
  }
  Table table = table_of(data.train, data.is_array);
  if (name == "marks") data_of(table).missing_marks = {"-200", "unknown"};
  Ensemble model = options.vary.empty() ? train(table, options) : sweep(table, options);
  if (name == "operations" || name == "derivatives")
    model = with_operations(model_of(model), conformance::all_operations(), name == "operations" ? 0 : 1);
  if (name == "awkward_layers") model = with_operations(model_of(model), awkward_layers(), 0);

  const bool all = !model_of(model).conformal.scores.empty();
  const ExportOptions asked{.interval = all ? std::optional(0.8) : std::nullopt, .uncertainty = all};
  const Prediction prediction = model.predict(table_of(data.fresh, data.is_array), {.interval = asked.interval});
  return {std::move(name),
          model,
          asked,
          kNewRows,
          data.is_array,
          data.fresh,
          outputs_of(model, prediction, data.is_array, all)};
}

void add_networks(std::vector<Exhibit>& all) {
  const Data table = mixed_table();
  const std::vector y{value("y")};
  all.push_back(
      exhibit("activations", table, y,
              {"members=11", "activation=identity/relu/leaky-relu/tanh/sigmoid/gelu/silu/selu/mish/sine/smooth-clip"}));
  all.push_back(exhibit("blocks", table, y,
                        {"members=4", "hidden=5,6", "norm=none/layer", "block=plain/plain/residual/residual"}));
  all.push_back(
      exhibit("embeddings", table, y, {"category_embedding=3", "periodic=4/0", "learned_scale=6", "dropout=0.1"}));
  all.push_back(exhibit("tuned", with_extremes(table), y, {"recipe=tuned", "members=8"}));
  const Data skewed =
      with_column(with_column(with_extremes(table), "amount",
                              [](size_t row) { return row % 8 == 1 ? NAN : std::exp(7 * wobble(row, 5)); }),
                  "claims", [](size_t row) { return row % 3 == 0 ? std::exp(3 * wobble(row, 6)) : 0; });
  all.push_back(exhibit("ranked", skewed, y, {"recipe=tuned", "scale=ranked", "hidden=4/5,3"}));
  for (const char* name : {"operations", "derivatives", "awkward_layers"}) all.push_back(exhibit(name, table, y, {}));
  all.push_back(exhibit("linear", table, y, {"members=1", "hidden=none"}));
  all.push_back(
      exhibit("narrow", {{table.train[0]}, {table.fresh[0]}}, y, {"hidden=1,1", "norm=layer/none", "periodic=1"}));
  all.push_back(exhibit("only_codes", {{table.train[4]}, {table.fresh[4]}}, y, {"category_embedding=1"}));
  all.push_back(exhibit("diverged", table, y, {"optimizer=sgd", "lr=0.01/1e6/0.02"}));
  all.push_back(
      exhibit("sweep", table, y, {"members=1", "folds=2", "vary=hidden=3/6,4/9", "vary=lr=0.01/0.03", "keep=greedy"}));
}

/// Images, sequences and token ids, of `width` values each.
Data arrays(size_t width, const std::function<double(size_t row, int column)>& of) {
  const auto matrix = [&](size_t rows, size_t first) {
    Cells x = numbers("x", width * rows,
                      [&](size_t i) { return static_cast<float>(of(first + i / width, static_cast<int>(i % width))); });
    x.width = width;
    return x;
  };
  return {{matrix(kRows, 0)}, {matrix(kNewRows, kRows)}, true};
}

void add_given_networks(std::vector<Exhibit>& all) {
  const std::vector classes{label("y", {"0", "1", "2"})};
  const auto pixel = [](size_t row, int column) {
    const int channel = column / 35;
    return 100 + (1 + channel) * 30 * wobble(row, column);
  };
  Data images = arrays(105, pixel);
  images.fresh[0].numbers[3] = NAN;
  all.push_back(exhibit(
      "images", images, classes,
      {"network=conv(4,3) batchnorm relu maxpool(2) residual(conv(4,2)) avgpool(2)", "input_shape=3,5,7", "folds=3"}));
  all.push_back(exhibit("sequences", arrays(21, pixel), {value("y")},
                        {"network=lstm(11) gru(3) last/conv(5,3,2) gru(9) mean", "input_shape=7,3", "members=4"}));
  const auto token = [](size_t row, int column) { return std::floor(5.5 + 5 * wobble(row, column)); };
  all.push_back(exhibit("tokens", arrays(9, token), classes, {"network=embed(11,6) transformer(2,7) layernorm mean"}));
  all.push_back(
      exhibit("long_sequences", arrays(150, wobble), {value("y")},
              {"network=dense(4) transformer(2,5) lstm(3) last", "input_shape=150,1", "members=2", "epochs=1"}));
  Data named;
  for (int column = 0; column < 6; ++column)
    named = with_column(named, fmt::format("p{}", column), [=](size_t row) { return pixel(row, column); });
  all.push_back(exhibit("named_pixels", named, classes, {"network=conv(2,2) relu", "input_shape=1,2,3"}));
}

void add_losses(std::vector<Exhibit>& all) {
  const Data table = mixed_table();
  const std::vector two{value("u", 5), value("v", 100, 1)};
  for (const char* loss : {"mse", "mae", "huber", "gaussian", "quantile", "gamma"})
    all.push_back(exhibit(loss, table, two, {fmt::format("loss={}", loss), "valid=0.3"}));
  all.push_back(exhibit("upper_quantile", table, {two[0]}, {"loss=quantile", "quantiles=0.9", "calibration=0.3"}));
  all.push_back(exhibit("median", table, {two[0]}, {"loss=quantile", "quantiles=0.5", "valid=0.3"}));
  all.push_back(exhibit("exposure", with_column(table, "years", [](size_t row) { return 1.5 + wobble(row, 4); }), two,
                        {"loss=poisson", "exposure=years", "valid=0.3"}));
  all.push_back(exhibit("offset", with_column(table, "log_years", [](size_t row) { return 2 * wobble(row, 4); }),
                        {two[0]}, {"loss=tweedie", "offset=log_years"}));
  all.push_back(exhibit("classes", table, {label("y", {"low", "middle", "high"})}, {"temperature=0.6", "valid=0.3"}));
  all.push_back(exhibit("multi_label", table, {label("u", {"no", "yes"}), label("v", {"0", "1"}, 1)}, {"valid=0.3"}));
  all.push_back(exhibit("log_target", table, two, {"log_target=true", "loss=quantile", "valid=0.3"}));
  all.push_back(exhibit("threshold", table, {label("y", {"no", "no", "yes"})}, {"threshold=0.35", "valid=0.3"}));
  all.push_back(exhibit("thresholds", array(), {label("y1", {"0", "0", "1"}), label("y2", {"0", "1", "1"}, 1)},
                        {"threshold=f1", "valid=0.3"}));
}

void add_columns(std::vector<Exhibit>& all) {
  const Data table = mixed_table();
  const Data plain{{table.train[0], table.train[1], table.train[3]}, {table.fresh[0], table.fresh[1], table.fresh[3]}};
  for (const char* scale : {"standard", "robust", "smooth", "none"})
    all.push_back(exhibit(scale, with_extremes(plain), {value("y")}, {fmt::format("scale={}", scale)}));
  all.push_back(exhibit("timestamp", plain, {value("y", 1.7e9)}, {}));

  Data marked = plain;
  marked.fresh[0].numbers[2] = -200;
  marked.fresh[1].texts[0] = "unknown";
  all.push_back(exhibit("marks", marked, {value("y")}, {}));

  Texts many(kRows);
  for (size_t row = 0; row < kRows; ++row) many[row] = fmt::format("{:03}", row % 110);
  all.push_back(exhibit("others",
                        {{cycle("zip", kRows, many), cycle("sold", kRows, {"TRUE", "FALSE"})},
                         {cycle("zip", kNewRows, {"007", "7", "7.0", "999", "109", ""}),
                          cycle("sold", kNewRows, {"True", "false", "1", "0"})}},
                        {value("y")}, {"categorical=zip"}));

  all.push_back(exhibit("array", array(), {value("y")}, {}));
  all.push_back(
      exhibit("array_targets", array(), {value("y1"), value("y2", 9, 1)}, {"loss=quantile", "categorical=c4"}));
  all.push_back(exhibit("array_classes", array(), {label("y", {"-1", "2", "10"})}, {"recipe=tuned", "members=8"}));
  all.push_back(exhibit("array_labels", array(), {label("y1", {"0", "1"}), label("y2", {"0", "1"}, 1)}, {"valid=0.3"}));

  all.push_back(exhibit("awkward", awkward_table(), {label("y", kAwkward)}, {}));
  all.back().outputs[1].name = "y_p_";  // a feature has its name
}

}  // namespace

std::vector<Exhibit> gallery() {
  std::vector<Exhibit> all;
  add_networks(all);
  add_given_networks(all);
  add_losses(all);
  add_columns(all);
  return all;
}

}  // namespace manyfit::test
