// Weights that several nodes use, as the layers of ALBERT and the heads of a detector do, are stored once.
#pragma once

#include <map>

#include "engines/engine.h"

namespace graphmill {

// Hands out an earlier block again wherever the new one comes out the same.
class SharingPacker : public Packer {
 public:
  std::shared_ptr<void> pack(size_t bytes, absl::FunctionRef<void(void* memory)> fill) override;

 private:
  // By contents. A comparison stops at the first byte that differs, so weights are hardly read.
  std::map<std::string_view, std::shared_ptr<void>> blocks_;
};

}  // namespace graphmill
