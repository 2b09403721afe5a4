cmake_minimum_required(VERSION 3.24)
project(average CXX)
set(CMAKE_CXX_STANDARD 17)

add_executable(plain src/main.cpp src/plain.cpp)
add_executable(fast src/main.cpp src/fast.cpp)
