cmake_minimum_required(VERSION 3.24)
project(rover CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(rover src/odometry.cpp)
target_include_directories(rover PUBLIC src)

enable_testing()
add_executable(test_odometry tests/test_odometry.cpp)
target_link_libraries(test_odometry PRIVATE rover)
add_test(NAME odometry COMMAND test_odometry)
