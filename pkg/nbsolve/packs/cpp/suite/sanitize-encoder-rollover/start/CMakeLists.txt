cmake_minimum_required(VERSION 3.24)
project(encoder CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(encoder src/encoder.cpp)
target_include_directories(encoder PUBLIC src)

enable_testing()
add_executable(test_encoder tests/test_encoder.cpp)
target_link_libraries(test_encoder PRIVATE encoder)
add_test(NAME encoder COMMAND test_encoder)
