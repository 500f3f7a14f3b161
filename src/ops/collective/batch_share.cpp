#include "ops/collective/batch_share.h"

#include <algorithm>

#include "base/ranks/ranks.h"
#include "ir/kernel_context.h"
#include "ops/collective/collective.h"
#include "ops/control/branching.h"

namespace graphmill {
namespace {

// State::named<Bucket>(name). MPI owns its memory from the start to the finish, even of a step that fails.
struct Bucket {
  std::vector<char> bytes;
  std::vector<Shape> shapes;
};

void infer_start(TypeContext& context) {
  const std::vector<TensorType>& types = context.attributes<BucketAttributes>().types;
  if (std::ssize(types) != context.input_count() - 1) fail(ErrorKind::bad_model, "each tensor needs a type");
  const ElementType element = context.input(1).element;
  for (int index = 1; index < context.input_count(); ++index) {
    const bool is_number =
        element == ElementType::float32 || element == ElementType::float64 || element == ElementType::int64;
    if (!is_number || context.input(index).element != element)
      fail(ErrorKind::bad_model, "a bucket holds only float32, only float64 or only int64");
  }
  context.add_output({ElementType::boolean, Dims{}});
}

void run_start(KernelContext& context) {
  const auto& attributes = context.attributes<BucketAttributes>();
  auto& bucket = context.resources->state.named<Bucket>(attributes.name);
  const Ranks ranks;
  bucket.shapes.clear();
  size_t bytes = 0;
  for (int index = 1; index < context.input_count(); ++index) {
    const TensorView& input = context.input(index);
    if (!attributes.types[index - 1].constant_shape()) ranks.require_same("a sum", input.type, input.shape);
    bucket.shapes.push_back(input.shape);
    bytes += input.bytes();
  }
  bucket.bytes.resize(bytes);
  if (ranks.rank() < context.resources->ranks_with_batch) {
    char* next = bucket.bytes.data();
    for (const TensorView* input : context.inputs.subspan(1))
      next = std::copy_n(input->as<const char>(), input->bytes(), next);
  } else {
    std::ranges::fill(bucket.bytes, 0);
  }
  const ElementType element = context.input(1).type;
  ranks->start_fold(bucket.bytes.data(), static_cast<int64_t>(bytes / size_of(element)), element, Fold::sum);
  *context.output().as<bool>() = true;
}

void infer_finish(TypeContext& context) {
  const std::vector<TensorType>& types = context.attributes<BucketAttributes>().types;
  if (types.empty()) fail(ErrorKind::bad_model, "a bucket cannot be empty");
  for (const TensorType& type : types) {
    if (!is_convertible(type.element)) fail(ErrorKind::bad_model, "a bucket holds only numbers");
    context.add_output(shape_under(type, context.bindings));
  }
}

void run_finish(KernelContext& context) {
  auto& bucket = context.resources->state.named<Bucket>(context.attributes<BucketAttributes>().name);
  Ranks()->wait();
  size_t offset = 0;
  for (int index = 0; index < context.output_count(); ++index) {
    if (index >= std::ssize(bucket.shapes)) fail(ErrorKind::bad_model, "the bucket was not started");
    const TensorView sum{context.output(index).type, bucket.shapes[index], bucket.bytes.data() + offset};
    offset += sum.bytes();
    if (offset > bucket.bytes.size()) fail(ErrorKind::bad_model, "the bucket was started with other types");
    give_output(context, index, sum);
  }
}

void infer_gather(TypeContext& context) {
  if (context.input(0).has_rank(0)) fail(ErrorKind::bad_model, "a scalar has no rows to gather");
  ops::all_gather.infer(context);
}

void run_gather(KernelContext& context) {
  const Ranks ranks;
  TensorView own = context.input(0);
  if (ranks.rank() >= context.resources->ranks_with_batch) own.shape.front() = 0;
  give_output(context, 0, ranks.gather_rows(own));
}

void infer_count(TypeContext& context) {
  context.add_output({ElementType::int64, Dims{}});
}

void run_count(KernelContext& context) {
  *context.output().as<int64_t>() = context.resources->ranks_with_batch;
}

}  // namespace

constinit const Op ops::start_sums = {
    .name = "StartSums",
    .summary =
        "Copies the tensors into the bucket, and starts to sum that across the ranks without waiting. "
        "`previous`, from the start before, keeps the buckets in order.",
    .inputs = "previous, first, others...",
    .default_attributes = defaults_of<BucketAttributes>,
    .infer = infer_start,
    .kernel = run_start,
    .has_effects = true,
    .is_internal = true};
// As an update it comes as late as it can, so all other work goes on while the bucket travels.
constinit const Op ops::finish_sums = {.name = "FinishSums",
                                       .summary = "Waits for the bucket's sums.",
                                       .inputs = "started",
                                       .default_attributes = defaults_of<BucketAttributes>,
                                       .infer = infer_finish,
                                       .kernel = run_finish,
                                       .has_effects = true,
                                       .is_update = true,
                                       .is_internal = true};
constinit const Op ops::gather_shares = {.name = "GatherShares",
                                         .summary = "The rows of the ranks that have a batch.",
                                         .infer = infer_gather,
                                         .kernel = run_gather,
                                         .has_effects = true,
                                         .is_internal = true};
constinit const Op ops::batch_count = {.name = "BatchCount",
                                       .summary = "The int64 number of ranks that have a batch.",
                                       .inputs = "",
                                       .infer = infer_count,
                                       .kernel = run_count,
                                       .has_effects = true,
                                       .is_internal = true};

}  // namespace graphmill
