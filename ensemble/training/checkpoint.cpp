#include "ensemble/training/checkpoint.hpp"

#include <manyfit/detail/atomic_file.hpp>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/untrusted_json.hpp"
#include "ensemble/options/option_table.hpp"
#include "ensemble/options/recipe.hpp"
#include "ensemble/training/member_state.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit {
namespace {

constexpr int kFormatVersion = 2;

/// The epochs are compared member by member, and a refit comes after all else.
Spelling to_match(Spelling options) {
  for (const char* name : {"epochs", "refit"}) options.erase(name);
  return options;
}

/// All but the vectors.
struct Header {
  Spelling options;
  size_t rows;
  uint32_t checksum;
  size_t members;  ///< without the refits
  SearchState search;
  Rules rules;
  std::vector<Figures> figures{};
};

/// Rank 0 reads it for all, as it wrote it, so the others need no disk in common with it.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& path) {
    if (world().rank() != 0) return;
    const Metadata& metadata = file_.emplace(path).metadata();
    if (!metadata.contains(kCheckpointKey))
      refuse("{} is not a checkpoint. To start from a model's weights, use --init.", path.string());
  }

  std::string header() const {
    std::string text = file_ ? file_->metadata().find(kCheckpointKey)->second : "";
    world().broadcast(text);
    return text;
  }

  std::vector<double> figures(size_t members, size_t columns) const {
    std::vector<double> table = file_ ? file_->read<double>("members", {members, columns}) : std::vector<double>();
    world().broadcast(table);
    return table;
  }

  void read_next_vector(std::span<float> values) {
    if (file_) file_->read("vectors", std::exchange(next_, next_ + values.size()), values);
    world().copy_from(0, values);
  }

 private:
  std::optional<SafetensorsReader> file_;
  size_t next_ = 0;
};

std::vector<Figures> read_figures(const CheckpointReader& file, size_t members, size_t columns) {
  const std::vector<double> table = file.figures(members, columns);
  std::vector<Figures> figures(members);
  for (size_t member = 0; member < members; ++member)
    std::copy_n(&table[member * columns], columns, figures[member].values.begin());
  return figures;
}

Header read_header(const CheckpointReader& file, const std::string& name) {
  const std::string text = file.header();
  try {
    check_depth(text);
    const Json json = Json::parse(text);
    if (const auto version = count_from<int>(json.at("format_version")); version <= kFormatVersion) {
      const auto members = count_from<size_t>(json.at("members"));
      return {json.at("options").get<Spelling>(),
              count_from<size_t>(json.at("rows")),
              count_from<uint32_t>(json.at("data_checksum")),
              members,
              {count_from<int>(json.at("stage")), json.at("search").get<Leaderboard>().trials,
               json.at("cut").get<std::set<size_t>>()},
              json.value("began_in_version", 1) == 1 ? Rules::version_1 : Rules::current,
              read_figures(file, members + count_from<uint32_t>(json.value("refits", Json(0U))),
                           version == 1 ? kFiguresOfVersion1 : kFigures)};
    }
  } catch (const std::exception& error) {
    refuse("{} is damaged: {} Remove it to start again.", name, error.what());
  }
  refuse("{} has a newer format than this manyfit reads. Upgrade manyfit.", name);
}

/// Scripts make a name by making an empty file.
bool has_contents(const std::filesystem::path& path) {
  return world().agree(world().rank() == 0 && std::filesystem::is_regular_file(path) &&
                       !std::filesystem::is_empty(path));
}

/// Version 1 has the epochs only member by member.
Spelling with_epochs(const Header& header) {
  Spelling options = header.options;
  const auto planned = [](const Figures& figures) { return figures[Figure::planned_epochs]; };
  if (!header.figures.empty() &&
      std::ranges::adjacent_find(header.figures, std::not_equal_to(), planned) == header.figures.end())
    options.try_emplace("epochs", fmt::format("{}", planned(header.figures[0])));
  return options;
}

bool never_runs_out(const Spelling& options) {
  return options.contains("patience") && options.contains("epochs") && options.at("patience") == options.at("epochs");
}

/// Why the checkpoint is not of this job; empty if it is.
std::string mismatch(const Header& header, Roster& roster) {
  const std::vector<Figures>& figures = header.figures;
  const Job& job = roster.job();
  const size_t members = roster.model().members.size();
  const size_t trials = roster.search().trials.size();
  if (header.rows != job.dataset().rows)
    return fmt::format("the data had {} rows, with any held-out tables, and now has {}", header.rows,
                       job.dataset().rows);
  for (size_t member = 0; member < std::min(members, header.members); ++member) {
    const int id = roster.model().members[member].id;
    const double was = figures[member][Figure::planned_epochs];
    const int is = roster.options(member).epochs[id];
    if (is < was || (is > was && (trials > 0 || !can_be_extended(roster.options(member), id)))) {
      return fmt::format(
          "--epochs was {}, and is now {}. Epochs can be added only in `train`, with --schedule constant (or step and "
          "--decay-every) and --dropout-fade 0",
          was, is);
    }
  }
  // A patience as long as the run never ends it, so it may grow with the epochs.
  Spelling now = identifying_options(job);
  if (const Spelling was = with_epochs(header); never_runs_out(was) && never_runs_out(now))
    now["patience"] = was.at("patience");
  if (std::string difference = first_difference(to_match(header.options), to_match(now)); !difference.empty())
    return difference;
  if (header.checksum != job.checksum())
    return "the table, a held-out one or the --init model has other names or values";
  if (header.search.trials.size() != trials)
    return fmt::format("it had {} trials, and now has {}", header.search.trials.size(), trials);
  if (members < header.members || (trials > 0 && members != header.members)) {
    return fmt::format("it had {} members, and now has {}", header.members, members);
  }
  return "";
}

/// A member that finished goes on if it has more epochs now, unless its patience would have run out at that point.
/// Returns whether it goes on.
bool extend(Roster& roster, size_t member) {
  TrainedMember& record = roster.model().members[member];
  Standing& standing = roster.standing(member);
  const Options& options = roster.options(member);
  if (record.status != Status::finished || record.epochs == options.epochs[record.id]) return false;
  record.status = Status::stopped;
  standing.ended = standing.best_epoch > 0 && record.epochs - standing.best_epoch >= options.patience[record.id];
  return !standing.ended;
}

void read_checkpoint(Roster& roster, const std::filesystem::path& path,
                     const std::function<void(std::span<const TrialRecord>)>& reassign) {
  CheckpointReader file(path);
  Header header = read_header(file, path.string());
  const std::vector<TrialRecord>& trials = header.search.trials;
  if (reassign && trials.size() == roster.search().trials.size()) reassign(trials);
  if (const std::string difference = mismatch(header, roster); !difference.empty()) {
    refuse("{} is the checkpoint of another job: {}. To start again, name another --checkpoint.", path.string(),
           difference);
  }

  const auto read_member = [&](size_t member, const Figures& figures) {
    restore(roster, member, figures);
    for_each_vector(roster, member, [&](std::span<float> values) { file.read_next_vector(values); });
    if (!roster.model().members[member].curve.is_sound())
      refuse("{} is damaged: a learning curve is impossible. Remove it to start again.", path.string());
  };
  bool extended = false;
  for (size_t member = 0; member < header.members; ++member) {
    read_member(member, header.figures[member]);
    extended |= extend(roster, member);
  }
  // With more epochs, validation may choose others, and the refits start anew.
  for (size_t i = header.members; roster.job().refits() && !extended && i < header.figures.size(); ++i) {
    const double original = header.figures[i][Figure::refit_of] - 1;
    if (!(original >= 0 && original < static_cast<double>(header.members)))
      refuse("{} is damaged: a refit is of no member. Remove it to start again.", path.string());
    read_member(roster.enrol_refit(static_cast<size_t>(original)), header.figures[i]);
  }
  roster.search() = std::move(header.search);
  roster.has_checkpoint() = true;
}

void write_checkpoint(Roster& roster) {
  const Job& job = roster.job();
  const size_t members = roster.model().members.size();
  size_t floats = 0;
  for (size_t member = 0; member < members; ++member)
    for_each_vector(roster, member, [&](std::span<float> values) { floats += values.size(); });
  const Json header{{"format_version", kFormatVersion},
                    {"began_in_version", job.rules() == Rules::version_1 ? 1 : kFormatVersion},
                    {"options", identifying_options(job)},
                    {"rows", job.dataset().rows},
                    {"data_checksum", job.checksum()},
                    {"members", roster.enrolled()},
                    {"refits", members - roster.enrolled()},
                    {"stage", roster.search().stage},
                    {"cut", roster.search().cut},
                    {"search", Leaderboard{.trials = roster.search().trials}}};

  SafetensorsWriter file(job.options().checkpoint,
                         {{"members", DType::F64, {members, kFigures}}, {"vectors", DType::F32, {floats}}},
                         {{kCheckpointKey, to_text(header)}});
  for (size_t member = 0; member < members; ++member) file.append(figures_of(roster, member).values);
  for (size_t member = 0; member < members; ++member)
    for_each_vector(roster, member, [&](std::span<float> values) { file.append(values); });
  file.commit();
  roster.has_checkpoint() = true;
}

bool is_checkpoint(const std::filesystem::path& path) {
  try {
    return SafetensorsReader(path).metadata().contains(kCheckpointKey);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

bool can_be_extended(const Options& options, int id) {
  const auto schedule = parse_choice<ScheduleKind>("--schedule", options.schedule[id]);
  return (schedule == ScheduleKind::constant || (schedule == ScheduleKind::step && options.decay_every[id] > 0)) &&
         (options.dropout[id] == 0 || options.dropout_fade[id] == 0);
}

void save_checkpoint(Roster& roster) {
  if (roster.job().options().checkpoint.empty() || world().rank() != 0) return;
  try {
    write_checkpoint(roster);
  } catch (const Error& error) {
    roster.monitor().notify(fmt::format("{} Training goes on without this checkpoint.", error.what()));
  } catch (const std::bad_alloc&) {
    roster.monitor().notify("Memory ran out for the checkpoint. Training goes on without it.");
  }
}

Beginning beginning_of(const Options& options) {
  if (!options.resume || !has_contents(options.checkpoint)) return {};
  const Header header = read_header(CheckpointReader(options.checkpoint), options.checkpoint.string());
  Spelling kept = with_epochs(header);
  // Such a patience follows the epochs, which may grow, or differ between trials.
  if (never_runs_out(kept) || !kept.contains("epochs")) kept.erase("patience");
  if (header.search.trials.empty()) kept["members"] = std::to_string(header.members);
  std::erase_if(kept, [](const auto& option) { return !is_of_recipe(option.first); });
  return {std::move(kept), header.rules, !header.options.contains("refit")};
}

void start_from_checkpoint(Roster& roster, const std::function<void(std::span<const TrialRecord>)>& reassign) {
  const Options& options = roster.job().options();
  if (options.checkpoint.empty()) {
    if (options.resume || options.checkpoint_every)
      refuse("{} needs --checkpoint FILE.", options.resume ? "--resume" : "--checkpoint-every");
    return;
  }
  if (world().rank() == 0) detail::check_writable(options.checkpoint);
  if (!has_contents(options.checkpoint)) return;
  if (options.resume) return read_checkpoint(roster, options.checkpoint, reassign);
  if (world().rank() == 0 && !is_checkpoint(options.checkpoint))
    refuse("{} exists and is not a checkpoint. Remove it, or name another --checkpoint.", options.checkpoint.string());
  roster.monitor().notify(
      fmt::format("{} will be replaced. To go on from it instead, give --resume.", options.checkpoint.string()));
}

}  // namespace manyfit
