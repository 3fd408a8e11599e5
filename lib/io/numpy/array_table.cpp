#include "lib/io/numpy/array_table.hpp"

#include <algorithm>
#include <functional>
#include <iterator>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/numpy/zip.hpp"

namespace manyfit {
namespace {

constexpr std::string_view kExtension = ".npy";

void refuse_other_archives(const std::vector<ZipMember>& members, const std::string& file) {
  for (const ZipMember& member : members) {
    if (member.name.starts_with("xl/") || member.name == "[Content_Types].xml" || member.name == "mimetype") {
      refuse(
          "{} is an Excel workbook or another spreadsheet, which manyfit does not read. Open it, and choose Save As "
          "and then CSV UTF-8.",
          file);
    }
  }
  if (members.empty() ||
      !std::ranges::all_of(members, [](const ZipMember& member) { return member.name.ends_with(kExtension); })) {
    refuse("{} is a zip archive, and not one of NumPy arrays. Unpack it, and name the table inside.", file);
  }
}

bool names_features(std::string_view name) { return is_one_of(name, {"x", "features", "data", "inputs", "arr_0"}); }

bool names_targets(std::string_view name) {
  return is_one_of(name, {"y", "label", "labels", "target", "targets", "arr_1"});
}

bool names_columns(std::string_view name) { return is_one_of(name, {"feature_names", "columns", "column_names"}); }

/// What scikit-learn's data sets carry beside their features and targets.
bool names_description(std::string_view name) {
  return names_columns(name) || is_one_of(name, {"target_names", "class_names", "classes", "descr", "description"});
}

}  // namespace

ArrayTable::ArrayTable(OpenSource source, Part part) : name_(source.stream->name()) {
  const std::shared_ptr<const InputFile> file = source.file ? source.file : spool(*source.stream);
  if (source.format == Format::npz) {
    open_archive(file, source.member, part);
  } else {
    add(NpyArray(file, 0, file->size(), name_), part);
  }
  for (const NpyArray& array : arrays_) {
    if (array.rows() != rows())
      refuse("{} has {}, and {} has {}.", arrays_[0].name(), counted(rows(), "row"), array.name(), array.rows());
  }
  if (names_.size() > kMaxColumns) refuse("{} has {} columns, and the limit is {}.", name_, names_.size(), kMaxColumns);
  if (rows() == 0) refuse("{} is empty: it has no rows.", name_);
}

void ArrayTable::add(NpyArray array, Part part) {
  for (size_t i = 0; i < array.columns(); ++i) {
    if (part == Part::features) {
      names_.push_back(positional_name(positional_++));
    } else {
      names_.push_back(array.columns() == 1 ? "y" : fmt::format("y{}", i + 1));
      targets_.push_back(names_.back());
    }
  }
  arrays_.push_back(std::move(array));
}

void ArrayTable::open_archive(const std::shared_ptr<const InputFile>& file, const std::string& wanted, Part part) {
  const std::vector<ZipMember> members = list_zip(*file);
  refuse_other_archives(members, name_);
  const auto names = collect<std::string>(
      members, [&](const ZipMember& member) { return member.name.substr(0, member.name.size() - kExtension.size()); });
  const auto open = [&](auto name) {
    const FileRange range = extract(file, members[static_cast<size_t>(name - names.begin())]);
    return NpyArray(range.file, range.offset, range.length, fmt::format("{} in {}", excerpt(*name), name_));
  };
  const auto refuse_choice = [&] {
    refuse("{0} holds the arrays {1}. Name one, as in {0}:NAME, and its targets with ⟦labels={0}:NAME⟧.", name_,
           list_excerpts(names));
  };

  if (!wanted.empty() || names.size() == 1) {
    const auto found = wanted.empty() ? names.begin() : std::ranges::find(names, wanted);
    if (found == names.end()) refuse_choice();
    return add(open(found), part);
  }
  const auto features = std::ranges::find_if(names, names_features);
  const auto targets = std::ranges::find_if(names, names_targets);
  if (part == Part::targets) {
    if (targets == names.end()) refuse_choice();
    return add(open(targets), part);
  }
  if (std::ranges::count_if(names, std::not_fn(names_description)) == 2 && features != names.end() &&
      targets != names.end()) {
    add(open(features), Part::features);
    add(open(targets), Part::targets);
    const auto columns = std::ranges::find_if(names, names_columns);
    try {
      if (columns != names.end()) name_features(open(columns));
    } catch (const InputError&) {
      return;  // pandas' names are pickled objects, and the table can do without them
    }
    return;
  }
  for (auto name = names.begin(); name != names.end(); ++name) {
    arrays_.push_back(open(name));
    if (arrays_.back().columns() != 1 || name->empty() || std::find(names.begin(), name, *name) != name)
      refuse_choice();
  }
  names_ = names;
}

void ArrayTable::name_features(const NpyArray& array) {
  if (array.columns() != 1 || array.rows() != positional_) return;
  const Column column = array.read(0, array.rows())[0];
  if (!column.labels || column.labels->size() != positional_) return;
  if (std::ranges::any_of(targets_, [&](const std::string& name) { return column.labels->find(name).has_value(); }))
    return;
  for (size_t i = 0; i < positional_; ++i) names_[i] = (*column.labels)[i];
  positional_ = 0;
}

size_t ArrayTable::row_bytes() const {
  size_t bytes = 0;
  for (const NpyArray& array : arrays_) bytes += array.row_bytes();
  return bytes;
}

TableData ArrayTable::read(size_t first, size_t count) const {
  TableData table;
  for (const NpyArray& array : arrays_) std::ranges::move(array.read(first, count), std::back_inserter(table.columns));
  for (size_t i = 0; i < names_.size(); ++i) table.columns[i].name = names_[i];
  table.default_targets = targets_;
  table.from_array = true;
  if (arrays_.front().row_shape().size() > 1) table.row_shape = arrays_.front().row_shape();
  table.origins.begin_file(0, name_, "row");
  table.origins.add({0, first + 1});
  return table;
}

ArrayTable open_labels(const std::filesystem::path& path) {
  OpenSource source = Source(path).open();
  if (!is_array(source.format)) {
    refuse("⟦labels⟧ takes a NumPy array, and {} is not one. A table names its target column with ⟦target⟧.",
           source.stream->name());
  }
  return {std::move(source), ArrayTable::Part::targets};
}

void add_labels(TableData& table, const ArrayTable& labels, size_t first) {
  if (first + table.rows() > labels.rows()) check_label_count(labels, first + table.rows());
  TableData targets = labels.read(first, table.rows());
  for (Column& column : targets.columns) {
    if (std::ranges::find(table.columns, column.name, &Column::name) != table.columns.end()) {
      refuse("The table has a column {} already, so ⟦labels⟧ cannot add one.", excerpt(column.name));
    }
    table.columns.push_back(std::move(column));
  }
  table.default_targets = targets.default_targets;
}

void check_label_count(const ArrayTable& labels, size_t rows) {
  if (labels.rows() != rows) {
    refuse("{} has {}, and the table has {}. There must be one for each row.", labels.name(),
           counted(labels.rows(), "label"), counted(rows, "row"));
  }
}

}  // namespace manyfit
