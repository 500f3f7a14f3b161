find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(graphmill ${sources})
target_link_libraries(graphmill PRIVATE graphmill_report absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHMILL_VERSION="${PROJECT_VERSION}")
# These two hold the header-only libraries, which are slow to optimise and never hot.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O1)
