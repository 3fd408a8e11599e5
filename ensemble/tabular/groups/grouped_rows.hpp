// A table's rows, sorted into the groups of `per`. Each group then has an ordinary table of its own.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/training/data/split.hpp"

namespace manyfit {

/// "the group 'a'", or "the groups 'a', 'b' and 5 more".
std::string the_groups(std::span<const std::string> names);

/// A copy of these rows, which rise.
Table rows_of_table(const Table& table, const RowList& rows);

/// Rows that no member is there for.
struct Strays {
  size_t rows = 0;
  size_t blank = 0;  ///< of those, the ones with an empty cell in the column
  std::set<std::string> groups{};

  void add(const Strays& more);
  /// "the model has no members for the group 'a', and 2 have no value in 'store'"
  std::string reason(const Features& features) const;
};

class GroupedRows {
 public:
  struct Part {
    size_t group;  ///< in Features::groups
    RowList rows;  ///< rising
  };

  /// If the matcher wants targets, rows without them are passed over.
  GroupedRows(Matcher& matcher, Table table);

  /// Rising by group. One without rows has none.
  const std::vector<Part>& parts() const { return parts_; }
  /// Null if the group has no rows.
  const Part* find(size_t group) const;
  /// Those of no known group.
  const Strays& strays() const { return strays_; }
  /// The strays too.
  size_t rows() const { return rows_; }
  size_t table_rows() const { return table_.rows(); }

  /// It takes time only for these rows, and they keep their lines for messages. Threads may call it at once.
  Table table_of(const Part& part) const;

 private:
  void note_stray(const Column& labelled, size_t row, bool is_blank);

  Table table_;
  TableData outline_;  ///< the table without its cells
  std::vector<Part> parts_;
  Strays strays_;
  size_t rows_ = 0;
};

}  // namespace manyfit
