graphmill_layer(ir graphmill_base)
target_link_libraries(graphmill_ir PUBLIC absl::flat_hash_map absl::flat_hash_set PRIVATE absl::strings)
