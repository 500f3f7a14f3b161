graphmill_layer(ir graphmill_base)
target_link_libraries(graphmill_ir PRIVATE absl::strings)
