# Writes build_id.cpp with a hash of the files in SOURCES. Unlike a linker's build id, it is the same for the
# command, the library and the Python module that are built from them.
foreach(source ${SOURCES})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE build_id.cpp "#include \"store/build_id.h\"\n\nconst std::uint64_t graphmill::store::build_id = 0x${hash};\n")
