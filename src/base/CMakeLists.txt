graphmill_layer(base absl::function_ref absl::inlined_vector fmt::fmt Threads::Threads)
target_link_libraries(graphmill_base PRIVATE Eigen3::Eigen)
