graphmill_layer(ops graphmill_ir)
target_link_libraries(graphmill_ops PRIVATE Eigen3::Eigen)
