#include "ops/attention.h"

#include <algorithm>

#include "ops/loops.h"
#include "ops/type_rules.h"

namespace graphmill {
namespace {

constexpr int mask_input = 3;

// Returns the shape of the queries, keys or values, whose heads take `width` columns from `offset` on.
Dims check_operand(const TypeContext& context, int index, int64_t offset, int64_t width,
                   std::string_view what) {
  const TensorType& type = context.input(index);
  require_element(type, context.input(0).element, what);
  require_rank(type, 3, what);
  Dims dims = type.shape.value_or(Dims(3, Dim::unknown()));
  if (offset < 0 || offset > largest_symbol_value ||
      (dims[2].is_constant() && offset + width > dims[2].value())) {
    fail(ErrorKind::bad_model, "{} need {} columns from column {} on, but are {}", what, width, offset,
         to_string(type));
  }
  return dims;
}

void infer_attention(TypeContext& context) {
  const auto& attributes = context.attributes<AttentionAttributes>();
  for (const int64_t size : {attributes.heads, attributes.head_size, attributes.value_head_size}) {
    if (size < 1 || size > largest_symbol_value)
      fail(ErrorKind::bad_model, "{} is not a valid number or size of heads", size);
  }
  require_float(context.input(0), "the queries");
  const int64_t key_width = attributes.heads * attributes.head_size;
  const int64_t value_width = attributes.heads * attributes.value_head_size;
  const Dims queries = check_operand(context, 0, attributes.query_offset, key_width, "the queries");
  const Dims keys = check_operand(context, 1, attributes.key_offset, key_width, "the keys");
  const Dims values = check_operand(context, 2, attributes.value_offset, value_width, "the values");
  Dim batch = require_equal(keys[0], queries[0], "the keys' batch size");
  batch = require_equal(values[0], batch, "the values' batch size");
  const Dim length = require_equal(values[1], keys[1], "the number of values");
  if (context.has_input(mask_input)) {
    const TensorType& mask = context.input(mask_input);
    require_element(mask, context.input(0).element, "the mask");
    if (mask.shape)
      require_broadcasts_to(*mask.shape, {batch, attributes.heads, queries[1], length}, "the mask");
  }
  context.add_output({context.input(0).element, Dims{batch, queries[1], value_width}});
}

// One query of one head, and the rows that it attends to.
template <typename T>
struct Query {
  const AttentionAttributes& attributes;
  int64_t length;
  const T* query;
  const T* keys;
  int64_t key_stride;
  const T* values;
  int64_t value_stride;
  const T* mask;
  int64_t mask_stride;

  // Rounded to T, because a mask such as -1e9 must swallow the product as it does in separate ops.
  T score(int64_t key) const {
    const double product =
        attributes.scale * dot(query, 1, keys + (key * key_stride), 1, attributes.head_size);
    return static_cast<T>(mask != nullptr ? product + mask[key * mask_stride] : product);
  }
};

// Computes the scores more than once, and so needs no memory for them.
template <typename T>
void attend(const Query<T>& query, const WideOutput<T>& y, int64_t start) {
  double largest = -std::numeric_limits<double>::infinity();
  for (int64_t key = 0; key < query.length; ++key) {
    const double score = query.score(key);
    if (beats(score, largest, true)) largest = score;
  }
  // Unless the largest score is finite, every probability is NaN.
  const bool all_zero = query.length == 0 || (query.attributes.zero_nan && !std::isfinite(largest));
  SumBlock<T> sums;
  for (int64_t first = 0; first < query.attributes.value_head_size; first += block_size) {
    const int64_t count = std::min(block_size, query.attributes.value_head_size - first);
    std::fill_n(sums.begin(), count, 0);
    double total = all_zero ? 1 : 0;
    for (int64_t key = 0; key < query.length; ++key) {
      const double weight = all_zero ? 0 : std::exp(query.score(key) - largest);
      total += weight;
      add_scaled(sums.data(), weight, query.values + (key * query.value_stride) + first, count);
    }
    for (int64_t index = 0; index < count; ++index) y.set(start + first + index, sums[index] / total);
  }
}

struct Attention {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<AttentionAttributes>();
    const WideInput<T> queries(context, 0);
    const WideInput<T> keys(context, 1);
    const WideInput<T> values(context, 2);
    const WideInput<T> mask(context, mask_input);
    const WideOutput<T> y(context.output());
    const int64_t rows = context.input(0).shape[1];
    const int64_t length = context.input(1).shape[1];
    const int64_t query_stride = context.input(0).shape[2];
    const int64_t key_stride = context.input(1).shape[2];
    const int64_t value_stride = context.input(2).shape[2];

    Shape mask_rows = context.has_input(mask_input) ? context.input(mask_input).shape : Shape{};
    const int64_t mask_length = mask_rows.empty() ? 1 : mask_rows.back();
    if (!mask_rows.empty()) mask_rows.pop_back();
    Walk walk = Walk::broadcasting(mask_rows, {context.input(0).shape[0], attributes.heads, rows});
    for (int64_t done = 0; done < y.size(); done += attributes.value_head_size, walk.next()) {
      const int64_t batch = walk.position()[0];
      const int64_t head = walk.position()[1];
      const int64_t row = (batch * rows) + walk.position()[2];
      const int64_t column = head * attributes.head_size;
      const int64_t value_column = head * attributes.value_head_size;
      const Query<T> query = {
          .attributes = attributes,
          .length = length,
          .query = queries.data() + (row * query_stride) + attributes.query_offset + column,
          .keys = keys.data() + (batch * length * key_stride) + attributes.key_offset + column,
          .key_stride = key_stride,
          .values = values.data() + (batch * length * value_stride) + attributes.value_offset + value_column,
          .value_stride = value_stride,
          .mask = mask.data() + (walk.offset() * mask_length),
          .mask_stride = mask_length == 1 ? 0 : 1};
      attend(query, y, (row * attributes.heads * attributes.value_head_size) + value_column);
    }
  }
};

}  // namespace

const Op ops::attention = {.name = "Attention",
                           .required_inputs = 3,
                           .most_inputs = 4,
                           .default_attributes = defaults_of<AttentionAttributes>,
                           .infer = infer_attention,
                           .kernel = run_on_floats<Attention>,
                           .is_internal = true};

void register_attention_ops(OpList& list) {
  list.push_back(&ops::attention);
}

}  // namespace graphmill
