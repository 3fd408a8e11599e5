cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(manyfit ${VERSION} REQUIRED)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE manyfit::manyfit)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)
