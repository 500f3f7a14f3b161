// What `bench` measures.
#pragma once

#include "import/request.h"

namespace graphmill {

class Profile;

struct Measurements {
  std::vector<NamedType> inputs;
  int threads = 0;
  int runs = 0;
  // From opening the model's file until it is ready to run.
  double load_ms = 0;
  // The warm-up run, which also plans and first touches the memory.
  double first_ms = 0;
  double min_ms = 0;
  double median_ms = 0;
  size_t peak_rss_bytes = 0;
  // Of other runs than the timed ones. May be null.
  const Profile* profile = nullptr;
};

}  // namespace graphmill
