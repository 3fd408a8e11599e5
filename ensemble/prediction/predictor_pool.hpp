// Loading engines and matching columns take far longer than predicting a row, so an Ensemble does them once.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "ensemble/features/matched.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

/// Keeps predictors between calls. An engine serves one call at a time, so calls that overlap each get their own.
class PredictorPool {
 public:
  /// The model must outlive it.
  explicit PredictorPool(const Model& model) : model_(model) {}

  /// The Matcher is for Encode::inputs.
  void lend(const BackendRequest& request, const std::function<void(Predictor&, Matcher&)>& work);

 private:
  struct Entry {
    BackendRequest request;
    Predictor predictor;
    Matcher matcher;
  };
  using Entries = std::list<Entry>;

  Entries take(const BackendRequest& request);
  void put_back(Entries& taken);

  const Model& model_;
  std::mutex mutex_;
  Entries idle_;  ///< the last used first
};

}  // namespace manyfit
