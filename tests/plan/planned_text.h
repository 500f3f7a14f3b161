// A text graph that is planned as it is written, beside the same graph without any sharing of memory.
#pragma once

#include <random>

#include "support/checked_run.h"
#include "support/compile_text.h"

namespace graphmill {

class PlannedText {
 public:
  explicit PlannedText(const std::string& nodes, int threads = 1)
      : program(planned(nodes, true)), executor(program, threads), unshared_(planned(nodes, false)) {}

  // Proves the plan, and compares the results. The elements differ from call to call.
  void check(const std::vector<Shape>& shapes) {
    const std::vector<Tensor> feeds = feeds_of(shapes);
    const std::vector<Tensor> expected = Executor(unshared_, 1).run(feeds);
    const std::vector<Tensor> found = executor.run(feeds);
    for (const auto& [part, layout] : executor.memory_layouts()) check_plan(*part, layout.shapes, layout);
    for (size_t index = 0; index < expected.size(); ++index)
      ASSERT_TRUE(identical(found[index], expected[index])) << "output " << index;
  }

  std::vector<Tensor> feeds_of(const std::vector<Shape>& shapes) {
    std::vector<Tensor> feeds;
    for (const Shape& shape : shapes) {
      std::vector<double> values(element_count(shape));
      for (double& value : values) value = static_cast<double>(random_() % 201) - 100;
      feeds.push_back(Tensor::from_doubles(ElementType::float32, shape, values));
    }
    return feeds;
  }

  BoundLayout layout() { return executor.memory_layouts().at(&program); }
  int slot_of(std::string_view value) const {
    return static_cast<int>(std::ranges::find(program.slots, value, &Slot::name) - program.slots.begin());
  }
  int buffer_of(std::string_view value) const { return program.slots.at(slot_of(value)).buffer; }
  size_t step_of(std::string_view value) const {
    const auto gives_it = [&](const Step& step) {
      return std::ranges::count(step.outputs, slot_of(value)) > 0;
    };
    return std::ranges::find_if(program.steps, gives_it) - program.steps.begin();
  }
  Duty duty_of(std::string_view value) { return layout().duties.at(step_of(value)); }
  bool is_part(std::string_view value) { return layout().blocks[buffer_of(value)].host.has_value(); }

  Program program;
  Executor executor;

 private:
  static Program planned(const std::string& nodes, bool reuse_memory) {
    return plan(parse_graph("gmir 1\n" + nodes, all_ops()), Target(), reuse_memory);
  }

  Program unshared_;
  std::mt19937 random_{1};
};

}  // namespace graphmill
