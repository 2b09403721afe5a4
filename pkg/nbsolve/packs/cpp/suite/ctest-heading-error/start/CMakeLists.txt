cmake_minimum_required(VERSION 3.24)
project(heading CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(heading src/heading.cpp)
target_include_directories(heading PUBLIC src)

enable_testing()
add_executable(test_heading tests/test_heading.cpp)
target_link_libraries(test_heading PRIVATE heading)
add_test(NAME heading COMMAND test_heading)
