// Where a model comes from: a path, or bytes that are already in memory.
#pragma once

#include <optional>

#include "base/files/files.h"

namespace graphmill {

struct ModelSource {
  ModelSource(std::string path) : path(std::move(path)) {}   // NOLINT(google-explicit-constructor)
  ModelSource(const char* path) : path(path) {}              // NOLINT(google-explicit-constructor)
  ModelSource(MappedFile bytes) : held(std::move(bytes)) {}  // NOLINT(google-explicit-constructor)

  MappedFile open() const { return held ? *held : map_file(path); }
  // For errors.
  std::string name() const { return held ? "the model in memory" : path; }

  // Empty for a model in memory.
  std::string path;
  // They need no alignment.
  std::optional<MappedFile> held;
};

}  // namespace graphmill
