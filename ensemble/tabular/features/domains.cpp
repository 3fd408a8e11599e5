#include "ensemble/tabular/features/domains.hpp"

#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

struct Domain {
  bool (*holds)(double);
  std::string rule;
};

std::optional<Domain> domain_of(const FeatureColumn& column, Loss loss) {
  switch (column.role) {
    case Role::weight:
      return Domain{[](double value) { return value >= 0 && std::isfinite(value); },
                    "⟦weight⟧ needs a finite number from 0 up in every row"};
    case Role::offset:
      return Domain{
          [](double value) { return std::abs(value) <= kLargestOffset; },
          "⟦offset⟧ needs a logarithm, from -80 to 80, in every row. For an exposure as it is, use ⟦exposure⟧"};
    case Role::exposure:
      return Domain{[](double value) { return value > 0 && value < kLargestExposure; },
                    "⟦exposure⟧ needs a number above 0 and below 1e30 in every row"};
    case Role::target:
      if (column.logarithmic) {
        return Domain{[](double value) { return !(value <= 0); },
                      "⟦log_target⟧ needs targets above 0. In its place, ⟦loss=tweedie⟧ allows zeros among amounts, "
                      "and ⟦loss=poisson⟧ among counts"};
      }
      if (traits_of(loss).support == Support::above_zero) {
        return Domain{[](double value) { return !(value <= 0); },
                      fmt::format("⟦loss={}⟧ needs targets above 0. ⟦loss=tweedie⟧ allows zeros", name_of(loss))};
      }
      if (traits_of(loss).support == Support::all) return std::nullopt;
      return Domain{[](double value) { return !(value < 0); },
                    fmt::format("⟦loss={}⟧ needs targets from 0 up", name_of(loss))};
    default: return std::nullopt;
  }
}

void check_token_ids(const FeatureColumn& column, const Cells& cells, int64_t tokens, const RowMask& rows,
                     const Origins& origins) {
  all_gather(cells).for_each([&](size_t row, double value) {
    if (value >= 0 && value < static_cast<double>(tokens) && value == std::floor(value)) return;
    if (!rows.empty() && rows[row] == 0) return;
    refuse("{} has {} in column {}, and the network's embed takes the whole numbers from 0 to {}.{}",
           capitalised(origins.locate(row)), std::isnan(value) ? "no value" : fmt::format("{}", value),
           excerpt(column.name), tokens - 1, std::isnan(value) ? " Fill short rows with an id of their own." : "");
  });
}

}  // namespace

void check_domains(const Features& features, std::span<const Cells> cells, const RowMask& rows,
                   const Origins& origins) {
  RowMask weightless;
  if (const auto weight = features.weight_column())
    all_gather(cells[*weight]).for_each([&](size_t /*row*/, double value) {
      weightless.push_back(value == 0 ? 1 : 0);
    });
  for (size_t i = 0; i < cells.size(); ++i) {
    const FeatureColumn& column = features.columns[i];
    if (features.is_arranged(column) && features.arrangement->tokens > 0)
      check_token_ids(column, cells[i], features.arrangement->tokens, rows, origins);
    const std::optional<Domain> domain = domain_of(column, features.objective.loss);
    if (!domain && column.role != Role::target) continue;
    all_gather(cells[i]).for_each([&](size_t row, double value) {
      if (!rows.empty() && rows[row] == 0) return;
      if (column.role == Role::target && !weightless.empty() && weightless[row] != 0) return;
      if (column.role == Role::target && std::isinf(value)) {
        refuse("{} has an infinite value for the target {}. Correct the cell, or give ⟦missing=inf⟧.",
               capitalised(origins.locate(row)), excerpt(column.name));
      }
      if (!domain || domain->holds(value)) return;
      refuse("{} has {} in column {}, and {}.", capitalised(origins.locate(row)),
             std::isnan(value) ? "no value" : fmt::format("{}", value), excerpt(column.name), domain->rule);
    });
  }
}

}  // namespace manyfit
