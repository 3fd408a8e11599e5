// Loading engines and matching columns take far longer than predicting a row, so an Ensemble does them once.
#pragma once

#include <functional>
#include <list>

#include <sys/types.h>

#include "ensemble/prediction/predictor.hpp"
#include "ensemble/tabular/features/matched.hpp"

namespace manyfit {

/// Keeps predictors between calls. An engine serves one call at a time, so calls that overlap each get their own.
class PredictorPool {
 public:
  /// The model must outlive it.
  explicit PredictorPool(const Model& model) : model_(model) {}

  /// `auto` weighs each call by its `rows`. The Matcher is for Encode::inputs.
  void lend(BackendRequest request, size_t rows, const Notify& warn,
            const std::function<void(Predictor&, Matcher&)>& work);

 private:
  struct Entry {
    BackendRequest request;
    Predictor predictor;
    Matcher matcher;
    pid_t maker;

    bool serves(const BackendRequest& wanted) const;
  };
  using Entries = std::list<Entry>;

  Entries take(const BackendRequest& request);
  void put_back(Entries& taken);

  const Model& model_;
  Entries idle_;  ///< the last used first
};

}  // namespace manyfit
