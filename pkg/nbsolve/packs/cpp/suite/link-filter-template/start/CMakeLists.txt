cmake_minimum_required(VERSION 3.24)
project(filter CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(filter src/filter.cpp)
target_include_directories(filter PUBLIC src)

enable_testing()
add_executable(test_filter tests/test_filter.cpp)
target_link_libraries(test_filter PRIVATE filter)
add_test(NAME filter COMMAND test_filter)
