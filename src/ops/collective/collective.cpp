#include "ops/collective/collective.h"

#include <algorithm>
#include <cmath>

#include "base/ranks/ranks.h"
#include "ir/kernel_context.h"
#include "ops/collective/batch_share.h"

namespace graphmill {
namespace {

void require_plain_bytes(const TensorType& type) {
  if (type.element == ElementType::string || type.element == ElementType::handle)
    fail(ErrorKind::unsupported, "a tensor of {} cannot be sent to other ranks", name_of(type.element));
}

void infer_same(TypeContext& context) {
  require_plain_bytes(context.input(0));
  context.add_output({context.input(0).element, context.input(0).shape});
}

void infer_all_reduce(TypeContext& context) {
  const ElementType element = context.input(0).element;
  const RankReduction reduction = context.attributes<RankReduceAttributes>().reduction;
  if (!is_convertible(element) || element == ElementType::uint64)
    fail(ErrorKind::unsupported, "a tensor of {} cannot be reduced across ranks", name_of(element));
  if (reduction == RankReduction::mean && !is_float(element))
    fail(ErrorKind::bad_model, "a mean across ranks needs floats, not {}", name_of(element));
  infer_same(context);
}

// The number of ranks is known only to a run.
void forget_row_count(TypeContext& context) {
  std::optional<Dims>& shape = context.outputs.front().shape;
  if (!shape) return;
  shape->resize(std::max<size_t>(shape->size(), 1));
  shape->front() = Dim::unknown();
}

void infer_all_gather(TypeContext& context) {
  infer_same(context);
  forget_row_count(context);
}

void infer_reduce_scatter(TypeContext& context) {
  if (context.input(0).has_rank(0)) fail(ErrorKind::bad_model, "a scalar has no rows to scatter");
  infer_all_reduce(context);
  forget_row_count(context);
}

void infer_number(TypeContext& context) {
  context.add_output({ElementType::int64, Dims{}});
}

// A copy, in one of the types that the transport computes with.
Tensor widened(const TensorView& value) {
  ElementType type = is_float(value.type) ? ElementType::float32 : ElementType::int64;
  if (value.type == ElementType::float64) type = value.type;
  Tensor wide = Tensor::uninitialised(type, value.shape);
  convert_elements(value.type, value.data, type, wide.data, value.size());
  return wide;
}

template <typename Change>
void change_floats(const Tensor& numbers, Change change) {
  const int64_t count = numbers.size();
  for (int64_t index = 0; index < count; ++index) {
    if (numbers.type == ElementType::float32) change(numbers.as<float>()[index], index);
    if (numbers.type == ElementType::float64) change(numbers.as<double>()[index], index);
  }
}

using Exchange = Tensor (*)(const Ranks&, const Tensor& numbers, Fold);

Tensor fold_all(const Ranks& ranks, const Tensor& numbers, Fold fold) {
  ranks->start_fold(numbers.data, numbers.size(), numbers.type, fold);
  ranks->wait();
  return numbers;
}

Tensor fold_own_part(const Ranks& ranks, const Tensor& numbers, Fold fold) {
  Shape shape = numbers.shape;
  if (shape.front() % ranks.size() != 0)
    fail(ErrorKind::bad_input, "{} rows cannot be shared equally by {} ranks", shape.front(), ranks.size());
  shape.front() /= ranks.size();
  if (element_count(shape) > std::numeric_limits<int>::max())
    fail(ErrorKind::limit, "a rank's part has 2^31 elements or more, which is the limit");
  Tensor own = Tensor::uninitialised(numbers.type, shape);
  ranks->fold_and_scatter(numbers.data, own.data, static_cast<int>(own.size()), own.type, fold);
  return own;
}

void reduce_with(KernelContext& context, std::string_view name, Exchange exchange) {
  constexpr std::array folds = {Fold::sum, Fold::sum, Fold::min, Fold::max, Fold::product};
  const TensorView& input = context.input(0);
  const RankReduction reduction = context.attributes<RankReduceAttributes>().reduction;
  const Fold fold = folds.at(static_cast<size_t>(reduction));
  const Ranks ranks;
  constexpr std::array names = {"sum", "mean", "min", "max", "product"};
  ranks.require_same(fmt::format("{} ({})", name, names.at(static_cast<size_t>(reduction))), input.type,
                     input.shape);
  const Tensor result = exchange(ranks, widened(input), fold);
  if (reduction == RankReduction::mean)
    change_floats(result, [&](auto& number, int64_t /*index*/) { number /= ranks.size(); });
  // MPI leaves open what min and max make of NaN, so the places of NaN travel by themselves.
  if (is_float(input.type) && (fold == Fold::min || fold == Fold::max)) {
    const Tensor marks = widened(input);
    change_floats(marks, [](auto& number, int64_t /*index*/) { number = std::isnan(number); });
    const Tensor counts = exchange(ranks, marks, Fold::sum);
    change_floats(result, [&](auto& number, int64_t index) {
      if (counts.double_at(index) > 0) number = NAN;
    });
  }
  give_output(context, 0, result.converted(input.type));
}

void run_all_reduce(KernelContext& context) {
  reduce_with(context, ops::all_reduce.name, fold_all);
}

void run_reduce_scatter(KernelContext& context) {
  reduce_with(context, ops::reduce_scatter.name, fold_own_part);
}

void run_all_gather(KernelContext& context) {
  give_output(context, 0, Ranks().gather_rows(context.input(0)));
}

void run_broadcast(KernelContext& context) {
  const TensorView& input = context.input(0);
  const int64_t root = context.attributes<BroadcastAttributes>().root;
  const Ranks ranks;
  ranks.require_same(fmt::format("Broadcast (from rank {})", root), input.type, input.shape);
  if (root < 0 || root >= ranks.size())
    fail(ErrorKind::bad_input, "the root is {}, but the ranks are 0 to {}", root, ranks.size() - 1);
  give_output(context, 0, input);
  ranks->broadcast(context.output().data, static_cast<int64_t>(input.bytes()), static_cast<int>(root));
}

void run_own_rank(KernelContext& context) {
  *context.output().as<int64_t>() = Ranks().rank();
}

void run_rank_count(KernelContext& context) {
  *context.output().as<int64_t>() = Ranks().size();
}

const OpList& engine_ops() {
  static const OpList list = {&ops::all_reduce, &ops::all_gather,  &ops::broadcast,    &ops::reduce_scatter,
                              &ops::start_sums, &ops::finish_sums, &ops::gather_shares};
  return list;
}

}  // namespace

constinit const Op ops::all_reduce = {
    .name = "AllReduce",
    .summary = "The ranks' tensors, combined element by element. NaN wins in min and max.",
    .default_attributes = defaults_of<RankReduceAttributes>,
    .infer = infer_all_reduce,
    .kernel = run_all_reduce,
    .has_effects = true};
constinit const Op ops::all_gather = {
    .name = "AllGather",
    .summary =
        "The ranks' rows, one rank after another. Their number may differ by rank. A scalar is one row.",
    .infer = infer_all_gather,
    .kernel = run_all_gather,
    .has_effects = true};
constinit const Op ops::broadcast = {.name = "Broadcast",
                                     .summary = "The root's tensor, on every rank.",
                                     .default_attributes = defaults_of<BroadcastAttributes>,
                                     .infer = infer_same,
                                     .kernel = run_broadcast,
                                     .has_effects = true};
constinit const Op ops::reduce_scatter = {
    .name = "ReduceScatter",
    .summary = "This rank's equal part of the rows that AllReduce would give.",
    .default_attributes = defaults_of<RankReduceAttributes>,
    .infer = infer_reduce_scatter,
    .kernel = run_reduce_scatter,
    .has_effects = true};
constinit const Op ops::own_rank = {.name = "Rank",
                                    .summary = "This process's int64 rank, from 0.",
                                    .inputs = "",
                                    .infer = infer_number,
                                    .kernel = run_own_rank,
                                    .has_effects = true};
constinit const Op ops::rank_count = {.name = "RankCount",
                                      .summary = "The int64 number of ranks.",
                                      .inputs = "",
                                      .infer = infer_number,
                                      .kernel = run_rank_count,
                                      .has_effects = true};

void give_output(KernelContext& context, int index, const TensorView& value) {
  const TensorView& output = context.allocate_output(index, value.shape);
  std::copy_n(value.as<const char>(), value.bytes(), output.as<char>());
}

bool is_collective(const Op& op) {
  return std::ranges::count(engine_ops(), &op) > 0;
}

void register_collective_ops(OpList& list) {
  list.insert(list.end(), engine_ops().begin(), engine_ops().end());
  list.insert(list.end(), {&ops::own_rank, &ops::rank_count, &ops::batch_count});
}

}  // namespace graphmill
