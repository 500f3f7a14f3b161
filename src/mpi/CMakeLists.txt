# The MPI plug-in. All else builds and runs without it.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  return()
endif()

add_library(graphmill_mpi MODULE plugin.cpp)
target_include_directories(graphmill_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(graphmill_mpi PRIVATE MPI::MPI_CXX)
refuse_undefined_symbols(graphmill_mpi)
set_target_properties(graphmill_mpi PROPERTIES
  OUTPUT_NAME graphmill-mpi-${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(graphmill graphmill_mpi)
add_dependencies(graphmill_library graphmill_mpi)
install(TARGETS graphmill_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
