find_package(nlohmann_json 3.11 REQUIRED)
graphmill_layer(report graphmill_api)
target_link_libraries(graphmill_report PRIVATE absl::strings nlohmann_json::nlohmann_json)
# It holds a header-only library, which is slow to optimise.
set_source_files_properties(page.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_assets ${CMAKE_CURRENT_BINARY_DIR}/page_assets.cpp)
add_custom_command(OUTPUT ${page_assets} DEPENDS ${page_files} embed_page.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page_assets} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake)
target_sources(graphmill_report PRIVATE ${page_assets})
