# Makes the sources of the current folder the static library graphmill_<name>.
function(graphmill_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(graphmill_${name} STATIC ${sources})
  target_include_directories(graphmill_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(graphmill_${name} PUBLIC ${ARGN})
endfunction()

# Makes the sources of the current folder the GoogleTest program <name>_tests, which runs in tests/.
function(graphmill_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  # Test code is mostly macros, which take far longer to optimise than to run.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main ${ARGN})
  add_dependencies(cpp_tests ${name}_tests)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()
