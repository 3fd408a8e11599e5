#include "ensemble/stack/stack_file.hpp"

#include <algorithm>
#include <bit>
#include <deque>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/model/stored_network.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/bytes/crc.hpp"

namespace manyfit {
namespace {

constexpr int kStackVersion = 1;

/// A row of the tensor "members".
struct StoredMember {
  static constexpr size_t kSettings = 11;
  static constexpr size_t kColumns = 18;
  using Row = std::array<double, kColumns>;

  double id, optimizer, lr, weight_decay, momentum, beta1, beta2, epsilon, clip, average, dropout;
  double step, skipped_batches, rows, batch_size, drops_last, loss_sum, loss_weight;
};

StoredMember::Row row_of(const Member& member) {
  const auto numbers = [](auto... all) { return StoredMember::Row{static_cast<double>(all)...}; };
  const Optimizer& own = member.optimizer;
  return numbers(member.random.id, own.kind, own.lr, own.weight_decay, own.momentum, own.beta1, own.beta2, own.epsilon,
                 own.clip, own.average, member.dropout, member.step, member.skipped_batches, member.train.count,
                 member.batch_size, member.drops_last, member.epoch_loss.sum, member.epoch_loss.weight);
}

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

/// The tensors [N, length] beside the weights, each of which is left out while it is all zeros or of no use.
constexpr std::pair<Part, const char*> kStoredParts[]{{Part::first_moment, "first_moment"},
                                                      {Part::second_moment, "second_moment"},
                                                      {Part::gradient, "gradient"},
                                                      {Part::weights, "latest_weights"},
                                                      {Part::best_weights, "best_weights"}};

bool is_stored(StackState& state, Part part) {
  if (part == Part::weights) return state.members.judged() != Part::weights;
  if (part == Part::gradient) return state.has_gradient;
  return state.members.vectors().has(part) && (part != Part::best_weights || state.progress);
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

class StackWriter {
 public:
  explicit StackWriter(StackState& state) : state_(state), members_(state.members), vectors_(members_.vectors()) {}

  void write(const std::filesystem::path& path) {
    json_ = {{"format_version", kStackVersion},
             {"members", members_.size()},
             {"seed", members_.all[0].random.seed},
             {"notes", state_.notes}};
    add_graphs();
    add_members();
    if (state_.progress) add_progress(*state_.progress);
    SafetensorsWriter file(path, tensors_, {{kStackKey, to_text(json_)}});
    for (const auto& append : appenders_) append(file);
    file.commit();
  }

 private:
  void add(TensorInfo tensor, std::function<void(SafetensorsWriter&)> append) {
    tensors_.push_back(std::move(tensor));
    appenders_.push_back(std::move(append));
  }
  template <class T>
  void add_list(const std::string& name, const std::vector<T>& values) {
    add({name, kDTypeOf<T>, {values.size()}}, [&values](SafetensorsWriter& file) { file.append(values); });
  }
  void add_stretch(TensorInfo tensor, Part part, size_t offset, size_t length) {
    add(std::move(tensor), [=, this](SafetensorsWriter& file) {
      for (size_t member = 0; member < members_.size(); ++member)
        file.append(std::span(vectors_.of(part, member) + offset, length));
    });
  }

  size_t place_of(const Network& network) {
    const size_t place = std::ranges::find(networks_, network) - networks_.begin();
    if (place < networks_.size()) return place;
    networks_.push_back(network);
    StoredGraph stored = stored_graph(network);
    json_["graphs"].push_back(std::move(stored.json));
    add_list(constants_tensor(place), constants_.emplace_back(std::move(stored.constants)));
    return place;
  }

  void add_graphs() {
    place_of(members_.layout);
    if (state_.network) json_["network"] = place_of(state_.network->network);
    for (const auto& [key, losses] :
         {std::pair("training", &state_.training), std::pair("validation", &state_.validation)}) {
      Json list = Json::array();
      for (const auto& [rows, graph] : *losses) list.push_back({rows, place_of(graph->network)});
      json_[key] = std::move(list);
    }
  }

  void add_members() {
    const size_t count = members_.size();
    for (const auto& [tensor, offset, length] : tensors_of(members_.layout, 0, count))
      add_stretch(tensor, members_.judged(), offset, length);
    for (const auto& [part, name] : kStoredParts) {
      if (is_stored(state_, part))
        add_stretch({name, DType::F32, {count, members_.length()}}, part, 0, members_.length());
    }
    add({"members", DType::F64, {count, StoredMember::kColumns}}, [this](SafetensorsWriter& file) {
      for (const Member& member : members_.all) file.append(row_of(member));
    });
    const ParameterGroups& groups = members_.groups;
    if (groups.count == 0) return;
    json_["groups"] = groups.of_variable;
    add({"groups", DType::F64, {groups.settings.size(), 2}},
        [&](SafetensorsWriter& file) { file.append(groups.settings); });
  }

  void add_progress(const FitProgress& progress) {
    json_["fit"] = {{"job", progress.job}, {"shows_best", progress.shows_best}};
    add({"fit.members", DType::F64, {members_.size(), FitProgress::OfMember::kColumns}},
        [&](SafetensorsWriter& file) { file.append(progress.members); });
    add_list("fit.record_sums", progress.record_sums);
    add_list("fit.history", progress.history);
  }

  StackState& state_;
  Members& members_;
  HostVectors<float>& vectors_;
  Json json_;
  std::vector<Network> networks_;
  std::deque<std::vector<float>> constants_;
  std::vector<TensorInfo> tensors_;
  std::vector<std::function<void(SafetensorsWriter&)>> appenders_;
};

ParameterGroups read_groups(const SafetensorsReader& file, const Json& json, const Network& layout, size_t members) {
  if (!json.contains("groups")) return {};
  ParameterGroups groups{0, collect<size_t>(json.at("groups"), count_from<uint8_t>)};
  require(groups.of_variable.size() == tensors_of(layout, 0, 0).size(), "its groups do not fit its parameters");
  groups.count = std::ranges::max(groups.of_variable) + 1;
  groups.settings = read_records<GroupSettings, 2>(file, "groups", members * groups.count);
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
  require(members > 0 && !own.graphs.empty() && own.graphs[0]->network.parameters() > 0, "it has no members");
  const Network& layout = own.graphs[0]->network;
  for (const StackedTensor& tensor : tensors_of(layout, 0, members))
    file.expect(tensor.info.name, DType::F32, tensor.info.shape);

  const auto graph_at = [&](const Json& place) { return own.graphs.at(count_from<size_t>(place)); };
  if (json.contains("network")) own.network = graph_at(json.at("network"));
  require(!own.network || own.network->network.computation().output, "its network has no output");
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

void write_stack(StackState& state, const std::filesystem::path& path) { StackWriter(state).write(path); }

std::unique_ptr<StackState> read_stack(const std::filesystem::path& path, const RunSettings& where) {
  const SafetensorsReader file(path);
  Contents own = checked_contents(file, path.string());
  auto state =
      std::make_unique<StackState>(own.graphs[0]->network, std::move(own.members), std::move(own.groups), where);
  state->network = own.network;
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
    if (part == Part::weights ? !is_stored(*state, part) : file.find(name) == nullptr) continue;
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

uint32_t checksum_of(const Losses& losses) {
  uint32_t crc = 0;
  for (const auto& [rows, graph] : losses) {
    const StoredGraph stored = stored_graph(graph->network);
    const std::string text = to_text(stored.json);
    crc = extend_crc(extend_crc(crc, text.data(), text.size()), stored.constants.data(), stored.constants.size());
  }
  return crc;
}

uint32_t checksum_of(const Members& members) {
  uint32_t crc = extend_crc(0, &members.all[0].random.seed, 1);
  for (const Member& member : members.all) crc = extend_crc(crc, row_of(member).data(), StoredMember::kSettings);
  const ParameterGroups& groups = members.groups;
  crc = extend_crc(crc, groups.of_variable.data(), groups.of_variable.size());
  return extend_crc(crc, groups.settings.data(), groups.settings.size());
}

}  // namespace manyfit
