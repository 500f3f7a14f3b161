// The ops that combine or rank elements along axes.
#include "import/onnx/converters.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill::onnx {
namespace {

Value* reduce_as_asked(NodeContext& node, Reduction reduction, Value* x) {
  return node.add(
      ops::reduce, {x, list_operand(node, "axes", 1)},
      ReduceAttributes{reduction, node.flag("keepdims", true), !node.flag("noop_with_empty_axes")});
}

template <Reduction reduction>
Value* plain(NodeContext& node) {
  return reduce_as_asked(node, reduction, node.input(0));
}

template <int p>
Value* sum_of_powers(NodeContext& node) {
  return reduce_as_asked(node, Reduction::sum, absolute_power(node, node.input(0), p));
}

Value* l2(NodeContext& node) {
  Value* sum = reduce_as_asked(node, Reduction::sum, absolute_power(node, widen(node, node.input(0)), 2));
  return cast(node, root(node, sum, 2), element_of(node.input(0)));
}

Value* log_sum(NodeContext& node) {
  Value* sum = reduce_as_asked(node, Reduction::sum, widen(node, node.input(0)));
  return cast(node, node.add(ops::log, {sum}), element_of(node.input(0)));
}

Value* log_sum_exp(NodeContext& node) {
  Value* result = reduce_as_asked(node, Reduction::log_sum_exp, widen(node, node.input(0)));
  return cast(node, result, element_of(node.input(0)));
}

template <bool largest>
Value* arg_reduce(NodeContext& node) {
  return node.add(ops::arg_reduce, node.inputs(),
                  ArgReduceAttributes{node.integer("axis", 0), largest, node.flag("keepdims", true),
                                      node.flag("select_last_index")});
}

Value* top_k(NodeContext& node) {
  // Where any order will do, the sorted one does.
  node.ignore("sorted");
  Value* k = node.opset() < 10 ? list(node, {node.integer("k")}) : node.input(1);
  return node.add_with_outputs(ops::top_k, {node.input(0), k},
                               TopKAttributes{node.integer("axis", -1), node.flag("largest", true)});
}

template <const Op& op>
Value* cumulative(NodeContext& node) {
  return node.add(op, node.inputs(), CumSumAttributes{node.flag("exclusive"), node.flag("reverse")});
}

}  // namespace

ConverterTable reduction_converters() {
  return {
      {"ArgMax", arg_reduce<true>},
      {"ArgMin", arg_reduce<false>},
      {"CumProd", cumulative<ops::cum_product>},
      {"CumSum", cumulative<ops::cum_sum>},
      {"ReduceL1", sum_of_powers<1>},
      {"ReduceL2", l2},
      {"ReduceLogSum", log_sum},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", plain<Reduction::max>},
      {"ReduceMean", plain<Reduction::mean>},
      {"ReduceMin", plain<Reduction::min>},
      {"ReduceProd", plain<Reduction::product>},
      {"ReduceSum", plain<Reduction::sum>},
      {"ReduceSumSquare", sum_of_powers<2>},
      {"TopK", top_k},
  };
}

}  // namespace graphmill::onnx
