add_executable(prediction_timer EXCLUDE_FROM_ALL prediction_timer.cpp)
target_link_libraries(prediction_timer PRIVATE manyfit::manyfit)
add_executable(graph_timer EXCLUDE_FROM_ALL graph_timer.cpp)
target_link_libraries(graph_timer PRIVATE manyfit::manyfit)
