#include "ensemble/options/option_table.hpp"

#include "ensemble/options/metric_names.hpp"
#include "ensemble/options/networks.hpp"
#include "ensemble/options/threshold_rule.hpp"
#include "lib/nn/layers.hpp"

namespace manyfit {
namespace {

constexpr Limits kPositive{1e-30, std::numeric_limits<double>::max(), "above 0"};
constexpr Limits kFromOne{1, std::numeric_limits<double>::max(), "1 or more"};
constexpr Limits kUpTo1024{0, 1024, "from 0 to 1024"};
constexpr Limits kOneTo1000{1, 1000, "from 1 to 1000"};
constexpr Limits kUpToOne{0, 1, "from 0 to 1"};
constexpr Limits kFraction{0, 1 - 1e-9, "from 0 to below 1"};
static_assert(kMaxMembers == 500'000 && kMaxTrials == 20'000 && kMaxFolds == 10'000 &&
              graph::Layers::kMaxWidth == 1'048'576);
constexpr Limits kTrials{1, kMaxTrials, "from 1 to 20000"};
constexpr Limits kFolds{2, kMaxFolds, "from 2 to 10000"};
constexpr Limits kMembers{1, kMaxMembers, "from 1 to 500000"};
constexpr Limits kWidth{1, graph::Layers::kMaxWidth, "from 1 to 1048576, or none for a linear model"};

constexpr Limits range(double least, double most, const char* in_words) { return {least, most, in_words}; }

template <class Enum>
OptionRow choice(std::string_view name, Fields fields, Decides decides, std::string_view help) {
  return {name, std::move(fields), decides, "NAME", help, {}, names_of(Enum{})};
}

std::vector<std::pair<std::string_view, std::vector<OptionRow>>> rows_by_group() {
  using O = Options;
  using R = Resolved;
  using S = StackOptions;
  using enum Decides;
  return {
      {"Data",
       {{"target", &O::target, member, "COLUMN[,...]", "What to predict"},
        {"ignore", &O::ignore, columns, "COLUMN[,...]", "Columns to leave out"},
        {"categorical", &O::categorical, columns, "COLUMN[,...]", "Columns to treat as categories, whatever they hold"},
        {"id", &O::id, columns, "COLUMN",
         "Not a feature: it is copied, as it is spelled, into the first column of predictions and ⟦oof⟧"},
        {"weight", &O::weight, member, "COLUMN", "How much each row counts, in training and in the metrics"},
        {"class_weight", &O::class_weight, member, "balanced|CLASS=W[,...]", "How much each class counts in training"},
        {"offset", &O::offset, member, "COLUMN",
         "The logarithm of each row's exposure, for poisson, gamma and tweedie"},
        {"exposure", &O::exposure, member, "COLUMN",
         "The same without the logarithm: the prediction is proportional to it"},
        choice<Task>("task", {&O::task, &R::task}, member, "By default the loss or the target decides"),
        choice<Scale>("scale", {&O::scale, &R::scale}, member, "How inputs and targets are centred and scaled"),
        {"log_target", &O::log_target, member, "",
         "Learn the logarithm of a target above 0. Predictions are then medians, in the target's units"},
        {"input_shape", &O::input_shape, columns, "SIZE[,...]",
         "Arranges each row's numbers for ⟦network⟧: 1,8,8 is an image with one channel",
         range(1, 1e6, "from 1 to 1000000")}}},
      {"Members",
       {{"members", &O::members, run, "N",
         "Networks to train, all alike (default 8, or one for each fold, but with no setting given the tuned recipe "
         "mixes "
         "several). In a sweep, for each trial and fold (default 1)",
         kMembers},
        {"seed", Fields(&O::seed, &R::seed, &S::seed), member, "S",
         "With a member's id, it fixes all that is random (default 0)"},
        {"first_id", &O::first_id, run, "K", "Members get the ids K to K+N-1 (default 0)",
         range(0, 2e9, "from 0 to 2000000000")},
        {"bootstrap", &O::bootstrap, member, "",
         "Each member draws its rows with replacement, and validates on those left out"},
        {"init", &O::init, member, "MODEL", "Start from this model's weights, with its networks and preprocessing"},
        {"per", &O::per, member, "COLUMN", "Train ⟦members⟧ for each value of this column, on its rows alone"}}},
      {"Network",
       {choice<Recipe>("recipe", {&O::recipe, &R::recipe}, member, "The defaults of the options below"),
        {"network", &O::network, network, "TEXT",
         "The layers before the output, such as 'conv(16,3) relu flatten', or the .safetensors file of a Stack, in "
         "place of the rest of this group",
         Limits(), Names(), canonical_network},
        {"hidden", Fields(&O::hidden, &R::hidden, &S::hidden), network, "W[,...]",
         "Widths of the hidden layers, or none", kWidth},
        choice<Activation>("activation", {&O::activation, &R::activation, &S::activation}, network,
                           "Of the hidden layers"),
        {"dropout", Fields(&O::dropout, &R::dropout, &S::dropout), member, "RATE",
         "Fraction of hidden units dropped in training", kFraction},
        {"dropout_fade", Fields(&O::dropout_fade, &R::dropout_fade), member, "FRACTION",
         "Dropout falls to zero over this last fraction of training", kUpToOne},
        choice<Norm>("norm", {&O::norm, &R::norm}, network, "Normalisation of the hidden layers"),
        choice<Block>("block", {&O::block, &R::block}, network, "What each width of ⟦hidden⟧ makes"),
        {"periodic", Fields(&O::periodic, &R::periodic), network, "WAVES",
         "Embed each number in this many learned cosines; 0 is none", kUpTo1024},
        {"frequency", Fields(&O::frequency, &R::frequency), network, "TURNS",
         "The fastest of those cosines start with this many turns for each scaled unit",
         range(1e-3, 1e3, "from 0.001 to 1000")},
        {"learned_scale", Fields(&O::learned_scale, &R::learned_scale), network, "GAIN",
         "Learn a factor for each input, this many times faster than the weights; 0 is none",
         range(0, 1e4, "from 0 to 10000")},
        {"category_embedding", &O::category_embedding, member, "WIDTH",
         "Learn this many numbers for each category of a column that has over 8; 0 is one-hot", kUpTo1024}}},
      {"Loss",
       {choice<Loss>("loss", {&O::loss, &R::loss}, member, "By default the task decides"),
        {"quantiles", &O::quantiles, member, "LEVEL[,...]",
         "Of the quantile loss, which always has 0.5 too (default 0.1,0.5,0.9)",
         range(1e-6, 1 - 1e-6, "from 0.000001 to 0.999999")},
        {"huber_delta", &O::huber_delta, member, "X",
         "Where huber turns linear, in units of the scaled target (default 1)",
         range(1e-30, 1e30, "from 1e-30 to 1e30")},
        {"tweedie_power", &O::tweedie_power, member, "P", "The variance grows as the mean to this power (default 1.5)",
         range(1.001, 1.999, "from 1.001 to 1.999 (for 1 use ⟦loss=poisson⟧, and for 2 ⟦loss=gamma⟧)")},
        {"label_smoothing", &O::label_smoothing, member, "FRACTION", "Of a label's weight, spread over all classes",
         kFraction}}},
      {"Optimizer",
       {choice<OptimizerKind>("optimizer", {&O::optimizer, &R::optimizer, &S::optimizer}, trajectory,
                              "As PyTorch defines them"),
        {"lr", Fields(&O::lr, &R::lr, &S::lr), member, "RATE",
         "Learning rate. Given a list A/B, members take its values in turn, as for most settings of the optimizer"},
        {"weight_decay", Fields(&O::weight_decay, &R::weight_decay, &S::weight_decay), member, "RATE",
         "Decoupled with adamw; otherwise added to the gradient"},
        {"momentum", Fields(&O::momentum, &R::momentum, &S::momentum), member, "BETA",
         "Of sgd (default 0.9) and rmsprop (default 0)", kFraction},
        {"beta1", Fields(&O::beta1, &R::beta1, &S::beta1), member, "BETA", "Decay of Adam's first moment", kFraction},
        {"beta2", Fields(&O::beta2, &R::beta2, &S::beta2), member, "BETA",
         "Decay of the second moment; rmsprop's alpha", kFraction},
        {"epsilon", Fields(&O::epsilon, &R::epsilon, &S::epsilon), member, "X",
         "Added to the root of the second moment", kPositive},
        choice<ScheduleKind>("schedule", {&O::schedule, &R::schedule}, member, "Of the learning rate"),
        {"warmup", Fields(&O::warmup, &R::warmup), member, "EPOCHS",
         "The rate rises over this many epochs, or part of one"},
        {"decay_every", Fields(&O::decay_every, &R::decay_every), member, "EPOCHS",
         "Period of the step schedule; 0 is a third of the epochs"},
        {"decay_factor", Fields(&O::decay_factor, &R::decay_factor), member, "X",
         "The step schedule multiplies the rate by this", kUpToOne},
        {"clip", Fields(&O::clip, &R::clip, &S::clip), member, "NORM",
         "Largest norm of each member's gradient; 0 is no limit"},
        {"average", Fields(&O::average, &R::average, &S::average), trajectory, "DECAY",
         "Validate and predict with a moving average of the weights, of which each step keeps this much; 0 is none",
         kFraction},
        {"batch_size", Fields(&O::batch_size, &R::batch_size), member, "ROWS", "Rows of each step", kFromOne},
        {"epochs", Fields(&O::epochs, &R::epochs), trajectory, "E",
         "Passes over the training rows; 0 saves the initial weights"},
        {"no_shuffle", Fields(&O::no_shuffle, &R::no_shuffle), member, "", "Take the rows in the table's order"}}},
      {"Validation",
       {{"valid", &O::valid, member, "FILE|FRACTION", "Validation rows; 0 is none", kFraction},
        {"folds", &O::folds, member, "K", "Cross-validate: a member validates on fold id mod K", kFolds},
        {"repeats", &O::repeats, member, "R", "Deal the folds this many times over", kOneTo1000},
        {"fold_column", &O::fold_column, member, "COLUMN", "Take each row's fold from this column"},
        {"group", &O::group, member, "COLUMN", "Rows with the same value here are held out together"},
        {"time_order", &O::time_order, member, "", "The rows are in time order: validate and test only on later ones"},
        {"time_column", &O::time_column, member, "COLUMN", "The same, by this column of numbers or dates"},
        {"patience", Fields(&O::patience, &R::patience), trajectory, "EPOCHS",
         "Stop a member after this many epochs without a better validation loss, and keep its best weights; 0 is "
         "never"},
        {"refit", &O::refit, member, "",
         "After validation, train the saved members on all rows. In time order the tuned recipe does, unless this is "
         "set to false"},
        {"test", &O::test, member, "FILE|FRACTION", "Rows that are only scored, once, at the end", kFraction},
        {"calibration", &O::calibration, member, "FILE|FRACTION",
         "Rows that only calibrate predict ⟦interval⟧, which makes its guarantee exact", kFraction},
        {"temperature", &O::temperature, member, "T",
         "Divides the members' logits; 0 fits it, and each class's rate, on the validation rows",
         range(0, 1000, "from 0 to 1000")},
        {"threshold", &O::threshold, member, "P|f1|balanced_accuracy",
         "For two classes: the probability from which the second is predicted, or the metric that it should maximise "
         "on held-out rows",
         Limits(), Names(), canonical_threshold},
        {"oof", &O::oof, run, "FILE", "Write each row's prediction by the members that validated on it, as CSV"},
        {"time_budget", &O::time_budget, run, "SECONDS", "Spend about this long on a better ensemble", kPositive},
        {"time_limit", Fields(&O::time_limit, &R::time_limit), run, "SECONDS",
         "Stop then, and keep what has been learned", kPositive}}},
      {"Sweep",
       {{"vary", &O::vary, search, "NAME=VALUES",
         "A list 0.001/0.01 or 32/64,64, a range 0:0.3, or log:1e-4:1e-1; may be repeated"},
        choice<Search>("search", {&O::search, &R::search}, search, "By default a grid for lists, and random otherwise"),
        {"trials", &O::trials, search, "T", "How many (default 32, or the whole grid)", kTrials},
        {"metric", &O::metric, search, "NAME", "What trials are ranked by (by default what the loss aims at)", Limits(),
         metric_names()},
        choice<Keep>("keep", {&O::keep, &R::keep}, search, "The members that predict (default greedy)"),
        {"halving_factor", Fields(&O::halving_factor, &R::halving_factor), search, "F",
         "Halving goes on with one trial in F, for F times the epochs (default 3)", range(2, 100, "from 2 to 100")},
        {"stages", &O::stages, search, "S",
         "Of pbt (default 10), or the most of halving (default 4: at first 1/27 of the epochs)", kOneTo1000}}},
      {"Where",
       {{"devices", Fields(&O::devices, &R::devices, &S::devices), run, "NAME[,...]",
         "auto, cpu, cuda, or names such as cuda:0,cuda:1"},
        choice<SplitBy>("split", {&O::split, &R::split, &S::split}, run, "What devices and MPI ranks divide"),
        {"per_device_batch", &O::per_device_batch, member, "ROWS",
         "With ⟦split=data⟧, in place of ⟦batch_size⟧: the batch is this many rows for each device", kFromOne},
        choice<LrScaling>("lr_scaling", {&O::lr_scaling, &R::lr_scaling}, member,
                          "With ⟦per_device_batch⟧, how the rate grows with the devices"),
        {"accumulate", Fields(&O::accumulate, &R::accumulate), run, "K",
         "Take each batch in K passes, to save memory; the steps stay the same", kFromOne},
        choice<EngineKind>("engine", {&O::engine, &R::engine, &S::engine}, run,
                           "fused keeps a member on chip, stacked steps all together"),
        choice<Precision>("precision", {&O::precision, &R::precision, &S::precision}, run, "Of the matrix products"),
        {"threads", Fields(&O::threads, &R::threads, &S::threads), run, "T", "CPU threads; 0 is one for each core",
         kUpTo1024},
        {"memory_limit", Fields(&O::memory_limit, &R::memory_limit), run, "GB",
         "Train in waves that take at most this much", kPositive}}},
      {"Long runs",
       {{"checkpoint", Fields(&O::checkpoint, &R::checkpoint), run, "FILE", "Keep all that is needed to go on here"},
        {"checkpoint_every", Fields(&O::checkpoint_every, &R::checkpoint_every), run, "SECONDS",
         "How often (default 60); also when training ends or is stopped"},
        {"resume", &O::resume, run, "", "Go on from the checkpoint, or start if there is none yet"}}},
  };
}

}  // namespace

std::span<const OptionRow> option_table() {
  static const std::vector<OptionRow> kRows = [] {
    std::vector<OptionRow> all;
    for (const auto& [group, rows] : rows_by_group()) {
      for (const OptionRow& row : rows) all.emplace_back(row).group = group;
    }
    return all;
  }();
  return kRows;
}

}  // namespace manyfit
