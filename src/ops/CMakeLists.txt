find_package(Protobuf REQUIRED)
find_library(farmhash_library farmhash REQUIRED)
find_library(re2_library re2 REQUIRED)

graphmill_layer(ops graphmill_flow graphmill_io)

# The schema is a library of its own, so that only the file which reads it waits for it.
protobuf_generate_cpp(schema_source schema_header strings/example_schema.proto)
add_library(graphmill_example_schema STATIC ${schema_source} ${schema_header})
target_link_libraries(graphmill_example_schema PUBLIC protobuf::libprotobuf)
set_source_files_properties(strings/example.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem;${CMAKE_CURRENT_BINARY_DIR}" OBJECT_DEPENDS ${schema_header})
target_link_libraries(graphmill_ops PRIVATE
  graphmill_example_schema absl::strings Eigen3::Eigen ${farmhash_library} ${re2_library})
