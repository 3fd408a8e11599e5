#include <map>

#include <manyfit/sweep.hpp>

#include "python/binding/listener.hpp"

namespace manyfit::python {
namespace {

/// Settings as the command line spells them.
using Spelled = std::map<std::string, std::string>;

/// It empties `table`, so that cells which were copied are freed as they are encoded.
template <Ensemble (*kTrainer)(Table, const Options&, const Callbacks&)>
Ensemble run(Table& table, const Options& options, nb::object notify, nb::object progress) {
  Listener listener(std::move(notify), std::move(progress));
  return listener.run([&] { return kTrainer(std::move(table), options, listener.callbacks()); });
}

/// The package lets one thread in at a time.
class ListenedStudy {
 public:
  ListenedStudy(Table& table, const Options& options, nb::object notify, nb::object progress)
      : listener_(std::move(notify), std::move(progress)),
        study_(listener_.run([&] { return Study(std::move(table), options, listener_.callbacks()); })) {}

  std::vector<Spelled> ask(size_t count) {
    std::vector<Spelled> proposals;
    for (const Settings& settings : study_.ask(count)) {
      Spelled& spelled = proposals.emplace_back();
      for (const auto& [name, value] : settings) spelled[name] = to_string(value);
    }
    return proposals;
  }

  /// The records as a leaderboard's JSON, in the order given.
  std::string run(const std::vector<Spelled>& proposals) {
    std::vector<Settings> batch;
    batch.reserve(proposals.size());
    for (const Spelled& spelled : proposals) batch.emplace_back(spelled.begin(), spelled.end());
    return listener_.run([&] { return Leaderboard{.trials = study_.run(batch)}.to_json(); });
  }

  Ensemble finish() {
    return listener_.run([&] { return study_.finish(); });
  }

 private:
  Listener listener_;
  Study study_;
};

}  // namespace

void bind_training(nb::module_& module) {
  using nb::arg;
  nb::class_<Progress>(module, "Progress")
      .def_ro("done", &Progress::done)
      .def_ro("seconds", &Progress::seconds)
      .def_ro("members", &Progress::members)
      .def_ro("members_ended", &Progress::members_ended)
      .def_ro("best_loss", &Progress::best_loss)
      .def_ro("median_loss", &Progress::median_loss)
      .def_ro("validated", &Progress::validated);
  module.def("train", &run<train>, arg("table"), arg("options"), arg("notify"), arg("progress").none());
  module.def("sweep", &run<sweep>, arg("table"), arg("options"), arg("notify"), arg("progress").none());
  nb::class_<ListenedStudy>(module, "Study")
      .def(nb::init<Table&, const Options&, nb::object, nb::object>(), arg("table"), arg("options"), arg("notify"),
           arg("progress").none())
      .def("ask", &ListenedStudy::ask)
      .def("run", &ListenedStudy::run)
      .def("finish", &ListenedStudy::finish);
}

}  // namespace manyfit::python
