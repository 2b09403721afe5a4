cmake_minimum_required(VERSION 3.24)
project(limiter CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(limiter src/limiter.cpp)
target_include_directories(limiter PUBLIC src)

enable_testing()
add_executable(test_limiter tests/test_limiter.cpp)
target_link_libraries(test_limiter PRIVATE limiter)
add_test(NAME limiter COMMAND test_limiter)
