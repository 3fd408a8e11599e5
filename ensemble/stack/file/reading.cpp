#include <algorithm>
#include <bit>
#include <cmath>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/model/stored_network.hpp"
#include "ensemble/stack/file/format.hpp"
#include "ensemble/stack/file/stack_file.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

double within(double number, double most, double least = 0) {
  require(number >= least && number <= most, "a member's record is impossible");
  return number;
}

Member member_from(const StoredMember& row, uint64_t seed) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  constexpr double kBelowOne = 1 - 1e-9;
  const auto count = [](double number, double least = 0) {
    return static_cast<uint32_t>(within(number, INT32_MAX, least));
  };
  const auto steps = [](double number) { return static_cast<int64_t>(within(number, 1e17)); };
  const auto kind = static_cast<int>(within(row.optimizer, static_cast<double>(OptimizerKind::nadam)));
  return {.random = {seed, count(row.id)},
          .optimizer = {.kind = static_cast<OptimizerKind>(kind),
                        .lr = within(row.lr, kLargest),
                        .weight_decay = within(row.weight_decay, kLargest),
                        .momentum = within(row.momentum, kBelowOne),
                        .beta1 = within(row.beta1, kBelowOne),
                        .beta2 = within(row.beta2, kBelowOne),
                        .epsilon = within(row.epsilon, kLargest),
                        .clip = within(row.clip, kLargest),
                        .average = within(row.average, kBelowOne)},
          .dropout = within(row.dropout, kBelowOne),
          .batch_size = count(row.batch_size, 1),
          .train = {count(row.rows)},
          .skipped_batches = steps(row.skipped_batches),
          .drops_last = row.drops_last != 0,
          .step = steps(row.step),
          .epoch_loss = {row.loss_sum, row.loss_weight}};
}

/// The rows of a table of doubles, as records of such.
template <class Record, size_t kColumns>
std::vector<Record> read_records(const SafetensorsReader& file, const char* name, size_t rows) {
  const std::vector<double> table = file.read<double>(name, {rows, kColumns});
  return collect<Record>(indices(rows), [&](size_t row) {
    std::array<double, kColumns> numbers{};
    std::copy_n(&table[row * kColumns], kColumns, numbers.begin());
    return std::bit_cast<Record>(numbers);
  });
}

template <class T>
std::vector<T> read_list(const SafetensorsReader& file, const std::string& name) {
  const TensorInfo* info = file.find(name);
  return file.read<T>(name, {info != nullptr && info->shape.size() == 1 ? info->shape[0] : 0});
}

ParameterGroups read_groups(const SafetensorsReader& file, const Json& json, const Network& layout, size_t members) {
  if (!json.contains("groups")) return {};
  ParameterGroups groups{0, collect<size_t>(json.at("groups"), count_from<uint8_t>)};
  require(groups.of_variable.size() == tensors_of(layout, 0, 0).size(), "its groups do not fit its parameters");
  groups.count = std::ranges::max(groups.of_variable) + 1;
  groups.settings = read_records<GroupSettings, 2>(file, "groups", members * groups.count);
  for (const auto [lr, weight_decay] : groups.settings)
    require(std::isfinite(lr) && std::isfinite(weight_decay), "a group's settings are impossible");
  return groups;
}

FitProgress read_progress(const SafetensorsReader& file, const Json& json, size_t members) {
  using OfMember = FitProgress::OfMember;
  FitProgress progress{json.at("job"), read_records<OfMember, OfMember::kColumns>(file, "fit.members", members),
                       read_list<double>(file, "fit.record_sums"), read_list<float>(file, "fit.history"),
                       json.at("shows_best")};
  for (const OfMember& member : progress.members) {
    for (const double count : {member.first_step, member.points, member.waited}) within(count, 1e17);
  }
  return progress;
}

/// All that a file has been checked for, before anything is asked of a device or of much memory.
struct Contents {
  std::vector<GraphPointer> graphs;
  std::vector<Member> members;
  ParameterGroups groups;
  GraphPointer network;
  GraphPointer training_network;
  Losses training;
  Losses validation;
  std::optional<FitProgress> progress;
  std::string notes;
};

Contents contents_of(const SafetensorsReader& file, const Json& json) {
  Contents own;
  for (const Json& stored : json.at("graphs")) {
    const std::vector<float> constants = read_list<float>(file, constants_tensor(own.graphs.size()));
    own.graphs.push_back(std::make_shared<const CompiledGraph>(network_from_graph(stored, constants)));
    require(have_one_layout(own.graphs.back()->network, own.graphs[0]->network), "its graphs have unlike variables");
  }
  const auto members = count_from<uint32_t>(json.at("members"));
  require(members > 0 && members <= INT32_MAX, "its count of members is impossible");
  require(!own.graphs.empty() && own.graphs[0]->network.parameters() > 0, "its members have no variables");
  const Network& layout = own.graphs[0]->network;
  for (const StackedTensor& tensor : tensors_of(layout, 0, members))
    file.expect(tensor.info.name, DType::F32, tensor.info.shape);

  const auto graph_at = [&](const Json& place) { return own.graphs.at(count_from<size_t>(place)); };
  if (json.contains("network")) own.network = graph_at(json.at("network"));
  require(!own.network || own.network->network.computation().output, "its network has no output");
  if (json.contains("training_network")) {
    own.training_network = graph_at(json.at("training_network"));
    const Network& other = own.training_network->network;
    require(own.network && other.computation().output && other.outputs() == own.network->network.outputs() &&
                have_same_inputs(other, own.network->network),
            "its network's two modes do not fit together");
  }
  for (const auto& [key, losses] : {std::pair("training", &own.training), std::pair("validation", &own.validation)}) {
    for (const Json& entry : json.at(key)) {
      const GraphPointer& loss = (*losses)[count_from<uint32_t>(entry.at(0))] = graph_at(entry.at(1));
      require(loss->network.has_loss() && have_same_inputs(loss->network, losses->begin()->second->network) &&
                  (losses->size() == 1 || !losses->contains(0)),
              "its losses do not fit together");
    }
  }
  const auto seed = count_from<uint64_t>(json.at("seed"));
  own.members = collect<Member>(read_records<StoredMember, StoredMember::kColumns>(file, "members", members),
                                [&](const StoredMember& row) { return member_from(row, seed); });
  own.groups = read_groups(file, json, layout, members);
  if (json.contains("fit")) own.progress = read_progress(file, json.at("fit"), members);
  own.notes = json.at("notes");
  return own;
}

Contents checked_contents(const SafetensorsReader& file, const std::string& name) {
  const auto text = file.metadata().find(kStackKey);
  if (text == file.metadata().end()) refuse("{} is not a saved Stack. manyfit::load opens the model of a table.", name);
  try {
    const Json json = parse_untrusted(text->second);
    if (count_from<int>(json.at("format_version")) <= kStackVersion) return contents_of(file, json);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    refuse("{} is damaged: {}", name, error.what());
  }
  refuse("{} has a newer format than this manyfit reads. Upgrade manyfit.", name);
}

}  // namespace

std::unique_ptr<StackState> read_stack(const std::filesystem::path& path, const RunSettings& where) {
  const SafetensorsReader file(path);
  Contents own = checked_contents(file, path.string());
  auto state =
      std::make_unique<StackState>(own.graphs[0]->network, std::move(own.members), std::move(own.groups), where);
  state->network = own.network;
  state->training_network = own.training_network;
  state->training = std::move(own.training);
  state->validation = std::move(own.validation);
  state->progress = std::move(own.progress);
  state->notes = std::move(own.notes);
  state->has_gradient = file.find("gradient") != nullptr;

  Members& members = state->members;
  const auto read_stretch = [&](const std::string& name, Part part, size_t offset, size_t length) {
    for (size_t member = 0; member < members.size(); ++member)
      file.read(name, member * length, std::span(members.vectors_to_change().of(part, member) + offset, length));
  };
  for (const auto& [tensor, offset, length] : tensors_of(members.layout, 0, members.size()))
    read_stretch(tensor.name, members.judged(), offset, length);
  for (const auto& [part, name] : kStoredParts) {
    if (part == Part::weights ? members.judged() == part : file.find(name) == nullptr) continue;
    file.expect(name, DType::F32, {members.size(), members.length()});
    read_stretch(name, part, 0, members.length());
  }
  return state;
}

bool is_checkpoint_of_stack(const std::filesystem::path& path) {
  try {
    const SafetensorsReader file(path);
    return file.metadata().contains(kStackKey) && file.find("fit.members") != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace manyfit
