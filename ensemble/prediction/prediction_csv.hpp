#pragma once

#include <functional>
#include <string>
#include <vector>

#include <manyfit/results.hpp>
#include <manyfit/table.hpp>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/csv/writer.hpp"

namespace manyfit {

struct Ids;

/// Float32 is what the networks compute in, but it cannot hold a target such as a timestamp, far from 0 for its spread.
bool suits_float(Scaling scaling);

/// The cell for a row of a table with these ids, if it has any.
std::string_view id_at(const Ids* ids, size_t row);

/// The columns that predictions are written in.
class PredictionCsv {
 public:
  struct Extras {
    bool interval;
    bool uncertainty;
    std::vector<int> member_ids;
    bool logits;
  };

  /// With an `id`, a first column of that name has the rows' ids. Refuses two columns with one name.
  explicit PredictionCsv(const Features& features, const Extras& extras = {}, std::string id = "");

  size_t columns() const { return columns_.size(); }
  void write_header(CsvWriter& csv) const;
  void write_row(const Prediction& prediction, size_t row, CsvWriter& csv, std::string_view id = {}) const;

 private:
  using Write = std::function<void(const Prediction&, size_t row, CsvWriter&)>;
  struct Column {
    std::string name;
    Write write;
  };

  void add_values(const Features& features, size_t target, const Extras& extras);
  void add_classes(const Features& features, size_t target, const Extras& extras);
  /// The numbers at `place` in the rows of a field, `width` long. `member` picks one of several such matrices.
  void add_number(std::string name, std::vector<double> Prediction::*field, size_t width, size_t place,
                  Scaling scaling = {}, size_t member = 0);

  std::string id_;
  std::vector<Column> columns_;
};

}  // namespace manyfit
