add_executable(bench_worker worker.cpp)
target_link_libraries(bench_worker PRIVATE graphmill_api)
