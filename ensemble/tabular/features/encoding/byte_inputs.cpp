#include "ensemble/tabular/features/encoding/byte_inputs.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "ensemble/tabular/features/ranges.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/table/cells.hpp"

namespace manyfit {
namespace {

/// The matrix whose columns these are, if it has no others and all its rows have owners.
std::shared_ptr<const uint8_t> matrix_of(std::span<const Cells* const> columns) {
  const auto blocks =
      std::make_shared<const std::vector<Chunk>>(columns[0]->chunks().begin(), columns[0]->chunks().end());
  const auto* start = static_cast<const uint8_t*>(blocks->front().data);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::span<const Chunk> own = columns[i]->chunks();
    if (own.size() != blocks->size()) return nullptr;
    for (size_t block = 0, row = 0; block < own.size(); row += own[block++].rows) {
      const bool is_in_place =
          own[block].stride == columns.size() && own[block].data == start + row * columns.size() + i;
      if (!is_in_place || !own[block].owner || own[block].owner != (*blocks)[block].owner) return nullptr;
    }
  }
  return {blocks, start};
}

}  // namespace

std::optional<ByteInputs> ByteInputs::of(const Features& features, std::span<const Cells> cells, size_t rows) {
  std::vector<const Cells*> columns;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (features.columns[i].role != Role::feature) continue;
    const auto has_bytes = [](const Chunk& chunk) { return chunk.storage == Storage::bytes; };
    if (features.columns[i].type != ColumnType::number || !std::ranges::all_of(cells[i].chunks(), has_bytes))
      return std::nullopt;
    columns.push_back(&cells[i]);
  }
  if (rows == 0 || columns.size() != features.inputs()) return std::nullopt;

  ByteInputs inputs;
  if (rows == columns[0]->rows()) inputs.borrowed_ = matrix_of(columns);
  if (!inputs.borrowed_) {
    MemoryBudget().check(static_cast<double>(rows * columns.size()), fmt::format("A copy of {}", counted(rows, "row")));
    inputs.own_ = Buffer<uint8_t>(rows * columns.size());
  }
  inputs.make_palettes(features);
  return inputs;
}

void ByteInputs::make_palettes(const Features& features) {
  using Encoding = std::array<double, 4>;
  std::map<Encoding, uint32_t> starts;
  for (const FeatureColumn& column : features.columns) {
    if (column.role != Role::feature) continue;
    const Range allowed = allowed_range(column);
    const Encoding encoding{column.scaling.shift, column.scaling.scale,
                            std::clamp<double>(0, allowed.low, allowed.high),
                            std::clamp<double>(UINT8_MAX, allowed.low, allowed.high)};
    const auto [entry, is_new] = starts.emplace(encoding, palettes_.size());
    for (size_t byte = 0; is_new && byte < Numbers::kPaletteSize; ++byte)
      palettes_.push_back(encoded_number(static_cast<double>(byte), allowed, column.scaling));
    palette_starts_.push_back(entry->second);
  }
  if (starts.size() == 1 && starts.contains({0, 1, 0, UINT8_MAX})) palettes_.clear();
}

Numbers ByteInputs::numbers() const {
  Numbers all(borrowed_ ? borrowed_.get() : own_.data());
  all.palettes = palettes_.empty() ? nullptr : palettes_.data();
  all.palette_starts = palette_starts_.data();
  return all;
}

void ByteInputs::append(size_t kept, std::span<const uint8_t> more) {
  if (borrowed_) own_.append(0, {borrowed_.get(), kept});
  borrowed_.reset();
  own_.append(kept, more);
}

}  // namespace manyfit
