#include <algorithm>

#include <manyfit/detail/class_types.hpp>

#include "ensemble/model/model.hpp"
#include "lib/core/fail.hpp"

namespace manyfit::detail {

std::vector<std::string> class_types(const Ensemble& model) {
  std::vector<std::string> types = model_of(model).class_types;
  types.resize(model_of(model).features.targets.size());
  return types;
}

Ensemble with_class_types(const Ensemble& model, std::vector<std::string> types) {
  const std::vector<std::string> present = class_types(model);
  if (types == present) return model;
  if (types.size() != present.size()) fail("{} types were given for {} targets.", types.size(), present.size());
  if (std::ranges::all_of(types, &std::string::empty)) types.clear();
  Model typed = model_of(model);
  typed.class_types = std::move(types);
  return to_ensemble(std::move(typed));
}

}  // namespace manyfit::detail
