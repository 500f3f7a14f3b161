#include "ops/strings/string_reduction.h"

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/heap.h"
#include "ops/common/size_rules.h"
#include "ops/indexing/indexing.h"

namespace graphmill {
namespace {

void infer_string_reduce(TypeContext& context) {
  require_element(context.input(0), ElementType::string, "the input");
  require_element(context.input(1), ElementType::string, "the separator");
  require_element_count(context.input(1), 1, "the separator");
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) (*shape)[normalise_axis(context.attributes<AxisAttributes>().axis, std::ssize(*shape))] = 1;
  context.add_output({ElementType::string, shape});
}

void run_string_reduce(KernelContext& context) {
  const TensorView& x = context.input(0);
  const int axis = normalise_axis(context.attributes<AxisAttributes>().axis, x.rank());
  const int64_t length = x.shape[axis];
  const int64_t stride = strides_of(x.shape)[axis];
  for (int64_t index = 0; index < context.output().size(); ++index) {
    const int64_t first = (index / stride * length * stride) + (index % stride);
    std::string text;
    for (int64_t step = 0; step < length; ++step) {
      if (step > 0) text += context.input(1).string_at(0);
      text += x.string_at(first + (step * stride));
    }
    context.output().as<StringElement>()[index] = new_string(context, std::move(text));
  }
}

}  // namespace

const Op ops::string_reduce = {.name = "StringReduce",
                               .summary = "Joins strings along the axis, which stays with size 1.",
                               .inputs = "x, separator",
                               .default_attributes = defaults_of<AxisAttributes>,
                               .infer = infer_string_reduce,
                               .kernel = run_string_reduce,
                               .axes = rules::along_axis<AxisAttributes, AxisLink::Kind::mixed>,
                               .flops = rules::no_flops,
                               .halves = Halves::as_given};

void register_string_reduction_ops(OpList& list) {
  list.push_back(&ops::string_reduce);
}

}  // namespace graphmill
