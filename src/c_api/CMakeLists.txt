file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(graphmill_library SHARED ${sources})
unity_build(graphmill_library)
add_library(graphmill::graphmill ALIAS graphmill_library)
target_link_libraries(graphmill_library PRIVATE graphmill_api)
target_include_directories(graphmill_library PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_source_files_properties(boundary.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHMILL_VERSION="${PROJECT_VERSION}")
# Hidden visibility alone would still export the standard library's templates.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The thread pool outlives dlclose, so its code must too.
target_link_options(graphmill_library PRIVATE LINKER:--version-script=${exports},-z,nodelete)
refuse_undefined_symbols(graphmill_library)
set_target_properties(graphmill_library PROPERTIES
  OUTPUT_NAME graphmill EXPORT_NAME graphmill VERSION ${PROJECT_VERSION} SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINK_DEPENDS ${exports})
