#include "ops/state/summary.h"

#include <algorithm>

#include "ir/kernel_context.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"
#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

constexpr double max_samples = 1 << 28;

void require_image(const TensorType& value) {
  require_rank(value, 4, "the images");
  if (!value.shape || !value.dim(3).is_constant()) return;
  const int64_t channels = value.dim(3).value();
  if (channels != 1 && channels != 3 && channels != 4)
    fail(ErrorKind::bad_model, "an image must have 1, 3 or 4 channels, but has {}", channels);
}

void infer_summary(TypeContext& context) {
  const auto& [kind, name, has_buckets] = context.attributes<SummaryAttributes>();
  const TensorType& value = context.input(0);
  if (kind == SummaryKind::none || (has_buckets && kind != SummaryKind::histogram))
    fail(ErrorKind::bad_model, "a summary must have a kind, and only a histogram has buckets");
  if (kind == SummaryKind::text) {
    require_element(value, ElementType::string, "the text");
  } else if (kind != SummaryKind::image || value.element != ElementType::string) {
    if (!is_convertible(value.element))
      fail(ErrorKind::bad_model, "the value must be numbers, but is {}", to_string(value));
    if (kind == SummaryKind::image) require_image(value);
  }
  if (has_buckets) {
    require_rank(value, 2, "the buckets");
    if (value.shape) require_equal(value.dim(1), 3, "the length of a bucket");
  }
  if (context.has_input(1)) {
    require_element(context.input(1), ElementType::string, "the tag");
    if (kind != SummaryKind::scalar) require_element_count(context.input(1), 1, "the tag");
  } else if (kind == SummaryKind::scalar) {
    require_element_count(value, 1, "a scalar summary's value");
  }
  context.add_output({ElementType::boolean, Dims{}});
}

// The outermost samples lie on the outer edges, so that equal buckets over their range are the given ones.
Tensor samples_of(const TensorView& buckets) {
  std::vector<double> samples;
  for (int64_t start = 0; start < buckets.size(); start += 3) {
    const double left = buckets.double_at(start);
    const double right = buckets.double_at(start + 1);
    const double count = buckets.double_at(start + 2);
    if (!(count + std::ssize(samples) <= max_samples) || count < 0)
      fail(ErrorKind::bad_input, "a histogram's bucket cannot count {} values", count);
    for (int64_t index = 0; index < static_cast<int64_t>(count); ++index)
      samples.push_back(left + ((right - left) * (index + 0.5) / count));
  }
  if (samples.size() > 1) {
    samples.front() = buckets.double_at(0);
    samples.back() = buckets.double_at(buckets.size() - 2);
  }
  return Tensor::from_doubles(ElementType::float64, {std::ssize(samples)}, samples);
}

void run_summary(KernelContext& context) {
  const auto& [kind, name, has_buckets] = context.attributes<SummaryAttributes>();
  const TensorView& value = context.input(0);
  std::vector<Summary>& reported = context.resources->summaries;
  if (kind == SummaryKind::scalar && context.has_input(1)) {
    const TensorView& tags = context.input(1);
    if (tags.size() != value.size())
      fail(ErrorKind::bad_input, "there are {} tags for {} values", tags.size(), value.size());
    for (int64_t index = 0; index < tags.size(); ++index) {
      reported.push_back({std::string(tags.string_at(index)), kind,
                          Tensor::copy_of({value.type, {}, address_of(value, index)})});
    }
  } else {
    reported.push_back({context.has_input(1) ? std::string(context.input(1).string_at(0)) : name, kind,
                        has_buckets ? samples_of(value) : Tensor::copy_of(value)});
  }
  *context.output().as<bool>() = true;
}

}  // namespace

const Op ops::summary = {
    .name = "Summary",
    .summary =
        "Reports a value for TensorBoard. The tag replaces the name; scalars may have one each. Images are "
        "[count, height, width, channels], or strings: width, height and PNG files.",
    .inputs = "value, tag?",
    .default_attributes = defaults_of<SummaryAttributes>,
    .infer = infer_summary,
    .kernel = run_summary,
    .has_effects = true};

void register_summary_ops(OpList& list) {
  list.push_back(&ops::summary);
}

}  // namespace graphmill
