cmake_minimum_required(VERSION 3.24)
project(path CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(path src/path.cpp)
target_include_directories(path PUBLIC src)

enable_testing()
add_executable(test_path tests/test_path.cpp)
target_link_libraries(test_path PRIVATE path)
add_test(NAME path COMMAND test_path)
