#include <algorithm>
#include <deque>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/model/stored_network.hpp"
#include "ensemble/stack/file/format.hpp"
#include "ensemble/stack/file/stack_file.hpp"
#include "lib/io/bytes/crc.hpp"

namespace manyfit {
namespace {

StoredMember::Row row_of(const Member& member) {
  const auto numbers = [](auto... all) { return StoredMember::Row{static_cast<double>(all)...}; };
  const Optimizer& own = member.optimizer;
  return numbers(member.random.id, own.kind, own.lr, own.weight_decay, own.momentum, own.beta1, own.beta2, own.epsilon,
                 own.clip, own.average, member.dropout, member.step, member.skipped_batches, member.train.count,
                 member.batch_size, member.drops_last, member.epoch_loss.sum, member.epoch_loss.weight);
}

bool is_stored(StackState& state, Part part) {
  if (part == Part::weights) return state.members.judged() != Part::weights;
  if (part == Part::gradient) return state.has_gradient;
  return state.members.vectors().has(part) && (part != Part::best_weights || state.progress);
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
    if (state_.training_network) json_["training_network"] = place_of(state_.training_network->network);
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

}  // namespace

void write_stack(StackState& state, const std::filesystem::path& path) { StackWriter(state).write(path); }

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
