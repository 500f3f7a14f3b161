find_package(Protobuf REQUIRED)

graphmill_layer(import_tensorflow graphmill_import_common graphmill_io)

# The schema is a library of its own, so that only the two files which read it wait for it.
protobuf_generate_cpp(schema_source schema_header tensorflow_schema.proto)
add_library(graphmill_tensorflow_schema STATIC ${schema_source} ${schema_header})
target_link_libraries(graphmill_tensorflow_schema PUBLIC protobuf::libprotobuf)
set_source_files_properties(model_file.cpp tensor_data.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem;${CMAKE_CURRENT_BINARY_DIR}" OBJECT_DEPENDS ${schema_header})
target_link_libraries(graphmill_import_tensorflow PRIVATE graphmill_tensorflow_schema absl::strings)
