graphmill_tests(library graphmill::graphmill)

# This lets the linter see the example. The tests build it against an installed copy.
add_executable(classify_example EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/classify.cpp)
target_link_libraries(classify_example PRIVATE graphmill::graphmill)
