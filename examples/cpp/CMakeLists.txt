cmake_minimum_required(VERSION 3.16)
project(classify CXX)

find_package(graphmill REQUIRED)
add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE graphmill::graphmill)
