# Parsing these takes nearly half of a typical source's compile time, so they are precompiled. The linter reads
# the sources without them, and so finds a missing include.
set(common_headers absl/container/inlined_vector.h absl/functional/function_ref.h fmt/format.h algorithm array atomic
  chrono cmath functional map memory mutex numeric optional ranges set span string thread unordered_map unordered_set
  variant vector)

# The first target of a group precompiles the common headers and those given. The others, which must have the
# same compiler options, use its result.
function(share_precompiled_headers target group)
  # Clang's remember the checkout that made them, so ccache could not keep what is compiled with them.
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  get_property(first GLOBAL PROPERTY precompiler_of_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
    return()
  endif()
  set_property(GLOBAL PROPERTY precompiler_of_${group} ${target})
  set(headers ${common_headers} ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# Clang leaves a sanitizer's runtime to the program, so a shared library must then be let off.
function(refuse_undefined_symbols target)
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# Makes the sources of the current folder the static library graphmill_<name>.
function(graphmill_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(graphmill_${name} STATIC ${sources})
  target_include_directories(graphmill_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(graphmill_${name} PUBLIC ${ARGN})
  share_precompiled_headers(graphmill_${name} layers)
  unity_build(graphmill_${name})
endfunction()

# Makes the sources of the current folder the GoogleTest program <name>_tests, which runs in tests/.
function(graphmill_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  # Test code is mostly macros, which take far longer to optimise than to run.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main ${ARGN})
  # Precompiled headers serve only targets that have all the definitions of the one that made them.
  target_compile_definitions(${name}_tests PRIVATE $<TARGET_PROPERTY:graphmill_api,INTERFACE_COMPILE_DEFINITIONS>)
  share_precompiled_headers(${name}_tests tests gtest/gtest.h)
  unity_build(${name}_tests)
  add_dependencies(cpp_tests ${name}_tests)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()
