// A .npy or .npz file as named columns.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lib/io/numpy/npy.hpp"
#include "lib/io/source.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// Features are c1, c2, ... and targets y, or y1, y2, ... In an archive of vectors, each keeps its own name.
class ArrayTable {
 public:
  enum class Part { features, targets };

  /// `part` is what a lone array holds.
  ArrayTable(OpenSource source, Part part);

  const std::string& name() const { return name_; }
  size_t rows() const { return arrays_.front().rows(); }
  size_t row_bytes() const;
  /// How many of the columns have only a position for a name. They come first, and any targets last.
  size_t positional() const { return positional_; }

  TableData read(size_t first, size_t count) const;

 private:
  void open_archive(const std::shared_ptr<const InputFile>& file, const std::string& wanted, Part part);
  void add(NpyArray array, Part part);
  /// Takes the features' names from an array of strings, if it has a distinct one for each.
  void name_features(const NpyArray& array);

  std::string name_;
  std::vector<NpyArray> arrays_;
  std::vector<std::string> names_;
  std::vector<std::string> targets_;
  size_t positional_ = 0;
};

/// Opens the array that --labels names.
ArrayTable open_labels(const std::filesystem::path& path);

/// Adds the labels of as many rows as the table has, from `first` on, as its default targets.
void add_labels(TableData& table, const ArrayTable& labels, size_t first);

/// Refuses labels that are not as many as the rows.
void check_label_count(const ArrayTable& labels, size_t rows);

}  // namespace manyfit
