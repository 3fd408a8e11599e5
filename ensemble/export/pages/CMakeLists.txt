target_sources(manyfit_light PRIVATE
  axis.cpp command.cpp html.cpp notebook.cpp plot.cpp report.cpp text.cpp
  cards/curves.cpp cards/fit.cpp cards/groups.cpp cards/scores.cpp cards/trials.cpp)
