find_package(Protobuf REQUIRED)

graphmill_layer(import_onnx graphmill_import_common)
protobuf_generate_cpp(schema_source schema_header onnx_schema.proto)
target_sources(graphmill_import_onnx PRIVATE ${schema_source} ${schema_header})
target_include_directories(graphmill_import_onnx SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(graphmill_import_onnx PRIVATE absl::strings protobuf::libprotobuf)
