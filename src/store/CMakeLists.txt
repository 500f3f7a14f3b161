# The CMake package of FlatBuffers has another name in each release, and only its headers are needed.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(FLATC flatc REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

add_custom_command(OUTPUT schema_generated.h DEPENDS schema.fbs
  COMMAND ${FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs)

# Everything that has a say in what a target part means.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS
  ../base/* ../ir/* ../ops/* ../engines/* ../passes/* ../plan/* ../runtime/* *)
add_custom_command(OUTPUT build_id.cpp DEPENDS ${compiler_sources} ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${compiler_sources}" -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  VERBATIM)

graphmill_layer(store graphmill_io graphmill_pipeline graphmill_plan)
target_sources(graphmill_store PRIVATE schema_generated.h build_id.cpp)
target_include_directories(graphmill_store SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(graphmill_store PRIVATE ${XXHASH_LIBRARY})
