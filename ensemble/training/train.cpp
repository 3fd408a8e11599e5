#include <manyfit/ensemble.hpp>

#include "ensemble/prediction/prediction.hpp"
#include "ensemble/training/finish.hpp"
#include "ensemble/training/option_table.hpp"
#include "ensemble/training/wave.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {

Ensemble train(Table table, const Options& options, const Callbacks& callbacks) {
  Monitor monitor(callbacks, options.time_limit);
  auto model = std::make_shared<Model>();
  with_threads(checked(options).threads, [&] {
    const Job job(std::move(table), options, callbacks.notify);
    csv_columns(job.features(), {});  // a clash of names is better found now than at the first prediction

    Roster roster(job, monitor);
    train_in_waves(roster, roster.enrol(std::make_shared<Options>(job.options()), job.options().members.value_or(0)));
    monitor.report();
    account_for_failures(roster);
    share_equally(roster.model());
    roster.model().drop_unused();
    score_model(roster);
    *model = std::move(roster.model());
  });
  return Ensemble(model);
}

}  // namespace manyfit
