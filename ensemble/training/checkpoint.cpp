#include "ensemble/training/checkpoint.hpp"

#include <manyfit/detail/atomic_file.hpp>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/untrusted_json.hpp"
#include "ensemble/options/option_table.hpp"
#include "ensemble/training/member_state.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit {
namespace {

constexpr int kFormatVersion = 1;

/// Held-out tables count by their contents, through the checksum, and the epochs member by member.
Spelling options_to_match(const Job& job) {
  const Options& options = job.options();
  Spelling all = defining_options(options);
  all["first_id"] = std::to_string(options.first_id);
  all.erase("epochs");
  for (const auto& [name, rows] :
       {std::pair{"valid", &options.valid}, {"test", &options.test}, {"calibration", &options.calibration}}) {
    if (!rows->fraction) all.erase(name);
  }
  return all;
}

struct Header {
  Spelling options;
  size_t rows;
  uint32_t checksum;
  size_t members;
  SearchState search;
};

Header read_header(const SafetensorsReader& file, const std::string& name) {
  const auto text = file.metadata().find(kCheckpointKey);
  if (text == file.metadata().end())
    refuse("{} is not a checkpoint. To start from a model's weights, use --init.", name);
  try {
    check_depth(text->second);
    const Json json = Json::parse(text->second);
    if (json.at("format_version") == kFormatVersion) {
      return {json.at("options").get<Spelling>(),
              count_from<size_t>(json.at("rows")),
              count_from<uint32_t>(json.at("data_checksum")),
              count_from<size_t>(json.at("members")),
              {count_from<int>(json.at("stage")), json.at("search").get<Leaderboard>().trials,
               json.at("cut").get<std::set<size_t>>()}};
    }
  } catch (const std::exception& error) {
    refuse("{} is damaged: {} Remove it to start again.", name, error.what());
  }
  refuse("{} has a newer format than this manyfit reads. Upgrade manyfit.", name);
}

/// Why the checkpoint is not of this job; empty if it is.
std::string mismatch(const Header& header, const std::vector<Figures>& figures, Roster& roster) {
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
  Spelling now = options_to_match(job);
  const auto never_ends = [](const Spelling& options, double epochs) {
    return options.contains("patience") && options.at("patience") == fmt::format("{}", epochs);
  };
  if (!figures.empty() && never_ends(header.options, figures[0][Figure::planned_epochs]) &&
      never_ends(now, job.options().epochs[job.options().first_id])) {
    now["patience"] = header.options.at("patience");
  }
  if (std::string difference = first_difference(header.options, now); !difference.empty()) return difference;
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
void extend(Roster& roster, size_t member) {
  TrainedMember& record = roster.model().members[member];
  Standing& standing = roster.standing(member);
  const Options& options = roster.options(member);
  if (record.status != Status::finished || record.epochs == options.epochs[record.id]) return;
  record.status = Status::stopped;
  standing.ended = standing.best_epoch > 0 && record.epochs - standing.best_epoch >= options.patience[record.id];
}

void read_checkpoint(Roster& roster, const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  Header header = read_header(file, path.string());
  const std::vector<double> table = file.read<double>("members", {header.members, kFigures});
  std::vector<Figures> figures(header.members);
  for (size_t member = 0; member < figures.size(); ++member)
    std::copy_n(&table[member * kFigures], kFigures, figures[member].values.begin());
  if (const std::string difference = mismatch(header, figures, roster); !difference.empty()) {
    refuse("{} is the checkpoint of another job: {}. To start again, name another --checkpoint.", path.string(),
           difference);
  }

  size_t next = 0;
  for (size_t member = 0; member < figures.size(); ++member) {
    restore(roster, member, figures[member]);
    for_each_vector(roster, member, [&](std::span<float> values) {
      file.read("vectors", std::exchange(next, next + values.size()), values);
    });
    if (!roster.model().members[member].curve.is_sound())
      refuse("{} is damaged: a learning curve is impossible. Remove it to start again.", path.string());
    extend(roster, member);
  }
  roster.search() = std::move(header.search);
}

void write_checkpoint(Roster& roster) {
  const Job& job = roster.job();
  const size_t members = roster.model().members.size();
  size_t floats = 0;
  for (size_t member = 0; member < members; ++member)
    for_each_vector(roster, member, [&](std::span<float> values) { floats += values.size(); });
  const Json header{{"format_version", kFormatVersion},
                    {"options", options_to_match(job)},
                    {"rows", job.dataset().rows},
                    {"data_checksum", job.checksum()},
                    {"members", members},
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
}

/// An empty file counts as one, since that is how scripts make a name.
bool may_be_replaced(const std::filesystem::path& path) {
  try {
    return std::filesystem::is_empty(path) || SafetensorsReader(path).metadata().contains(kCheckpointKey);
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
  }
}

void start_from_checkpoint(Roster& roster) {
  const Options& options = roster.job().options();
  if (options.checkpoint.empty()) {
    if (options.resume || options.checkpoint_every)
      refuse("{} needs --checkpoint FILE.", options.resume ? "--resume" : "--checkpoint-every");
    return;
  }
  if (world().rank() == 0) detail::check_writable(options.checkpoint);
  if (!std::filesystem::is_regular_file(options.checkpoint)) return;
  if (options.resume) return read_checkpoint(roster, options.checkpoint);
  if (!may_be_replaced(options.checkpoint))
    refuse("{} exists and is not a checkpoint. Remove it, or name another --checkpoint.", options.checkpoint.string());
  roster.monitor().notify(
      fmt::format("{} will be replaced. To go on from it instead, give --resume.", options.checkpoint.string()));
}

}  // namespace manyfit
