set(sources axis.cpp command.cpp curves.cpp fit.cpp html.cpp notebook.cpp plot.cpp report.cpp scores.cpp text.cpp trials.cpp)
target_sources(manyfit PRIVATE ${sources})
# Much code that takes little time, so it is compiled lightly.
set_source_files_properties(${sources} TARGET_DIRECTORY manyfit PROPERTIES COMPILE_OPTIONS -Og)
