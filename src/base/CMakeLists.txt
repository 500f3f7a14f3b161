graphmill_layer(base absl::function_ref absl::inlined_vector fmt::fmt Threads::Threads)
target_link_libraries(graphmill_base PRIVATE Eigen3::Eigen)
target_link_libraries(graphmill_base PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS
  "GRAPHMILL_VERSION=\"${PROJECT_VERSION}\";GRAPHMILL_LIBRARY_FOLDER=\"${CMAKE_INSTALL_LIBDIR}\"")
