// The scheduler: puts each step on a stream, and joins the streams with events.
#pragma once

#include "plan/program.h"

namespace graphmill {

// What a step's node and engine ask of the scheduler.
struct StreamWishes {
  std::string label;
  bool is_independent = false;
  bool may_attach = false;
  // The steps behind its control inputs.
  std::vector<int> after;
};

// Fills in the program's streams, and each step's stream and waits. `wishes` has one for each step.
void assign_streams(Program& program, std::span<const StreamWishes> wishes);

// The order that streams and events guarantee, however many threads there are.
class StreamOrder {
 public:
  explicit StreamOrder(const Program& program);

  // The first step of the stream that is `step` itself or cannot start before it has ended. Where there is
  // none, the number of steps.
  int first_after(int step, int stream) const { return firsts_[(step * stream_count_) + stream]; }

 private:
  size_t stream_count_;
  std::vector<int> firsts_;
};

}  // namespace graphmill
