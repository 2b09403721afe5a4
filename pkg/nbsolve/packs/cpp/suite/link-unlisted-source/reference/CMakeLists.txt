cmake_minimum_required(VERSION 3.24)
project(drive CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(drive src/drive.cpp src/wheel.cpp)
target_include_directories(drive PUBLIC src)

enable_testing()
add_executable(test_drive tests/test_drive.cpp)
target_link_libraries(test_drive PRIVATE drive)
add_test(NAME drive COMMAND test_drive)
