# Debian's CMake package for libzip refuses to load without the zip programs, which are not needed here.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

graphmill_layer(io graphmill_base)
target_link_libraries(graphmill_io PRIVATE PkgConfig::libzip)
