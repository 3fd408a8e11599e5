target_sources(manyfit_light PRIVATE
  axis.cpp command.cpp curves.cpp fit.cpp html.cpp notebook.cpp plot.cpp report.cpp scores.cpp text.cpp trials.cpp)
