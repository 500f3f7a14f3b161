# Debian's CMake package for libzip refuses to load without the zip programs, which are not needed here.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(libisal REQUIRED IMPORTED_TARGET GLOBAL libisal)
find_library(leveldb_library leveldb REQUIRED)
find_package(Protobuf REQUIRED)

graphmill_layer(io graphmill_base)
protobuf_generate_cpp(schema_source schema_header checkpoint_schema.proto)
target_sources(graphmill_io PRIVATE ${schema_source} ${schema_header})
target_include_directories(graphmill_io SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(graphmill_io PRIVATE PkgConfig::libzip PkgConfig::libisal ${leveldb_library} protobuf::libprotobuf)
