target_sources(manyfit_light PRIVATE
  axis.cpp command.cpp feature_plot.cpp html.cpp notebook.cpp plot.cpp report.cpp text.cpp
  cards/curves.cpp cards/features.cpp cards/fit.cpp cards/groups.cpp cards/ranking.cpp cards/scores.cpp cards/trials.cpp)
