// The "normalisation" family, for float32 and float64.
#include "ops/nn/normalisation.h"

#include <algorithm>
#include <cmath>

#include "engines/vector/normalisation/normalisation_loops.h"
#include "engines/vector/normalisation/rotary.h"
#include "engines/vector/normalisation/stretches.h"
#include "engines/vector/simple_offer.h"
#include "ops/common/type_rules.h"

namespace graphmill::vector {
namespace {

constexpr std::string_view family = "normalisation";
// About how many additions an element takes.
constexpr int64_t norm_cost = 3;

// The scale or the bias of a LayerNorm or an RmsNorm, with as many axes as the input. Over the normalised
// axes it either has the input's sizes or is one element, and likewise over the kept ones.
template <typename T>
struct NormParameter {
  NormParameter(const KernelContext& context, int index, AxisRange axes)
      : shape(context.has_input(index) ? context.input(index).shape : Shape()),
        data(context.has_input(index) ? context.input(index).as<T>() : &neutral[index - 1]) {
    shape.insert(shape.begin(), context.input(0).rank() - shape.size(), 1);
    const AxisSplit split(shape, axes.begin, axes.end);
    normalised_size = split.middle;
    kept_size = split.inner;
  }

  // Adding +0 would turn -0 into +0.
  static constexpr T neutral[] = {1, -0.0};

  Shape shape;
  const T* data;
  int64_t normalised_size;
  int64_t kept_size;
};

// One run of either op. Where no axes are kept it normalises rows, and otherwise the columns of matrices.
template <typename T>
class NormRun {
 public:
  NormRun(const KernelContext& context, const NormalisationLoops<T>& loops, bool centres)
      : context_(context),
        loops_(loops),
        centres_(centres),
        epsilon_(context.attributes<LayerNormAttributes>().epsilon),
        axes_(context.attributes<LayerNormAttributes>().axes(context.input(0).rank())),
        split_(context.input(0).shape, axes_.begin, axes_.end),
        scale_(context, 1, axes_),
        bias_(context, 2, axes_) {}

  size_t scratch_bytes() const {
    if (split_.inner == 1) return 0;
    return split_.outer * split_.inner * ((2 * blocks() * sizeof(double)) + (3 * sizeof(T)));
  }

  void run() const {
    if (split_.inner == 1) return normalise_rows();
    sum_columns();
    if (find_statistics()) {
      rescale_columns();
    } else {
      rescale_columns_in_float64();
    }
  }

 private:
  // The rows of a matrix are summed in blocks, so that threads can share them and the sums stay the same.
  static constexpr int64_t block_rows = 256;

  int64_t blocks() const { return (split_.middle + block_rows - 1) / block_rows; }
  // The scratch memory has two rows of sums for each block, and then three rows of statistics for each
  // matrix.
  double* sums_of(int64_t block) const {
    return reinterpret_cast<double*>(context_.scratch) + (2 * block * split_.inner);
  }
  T* statistics_of(int64_t matrix) const {
    return reinterpret_cast<T*>(sums_of(split_.outer * blocks())) + (3 * matrix * split_.inner);
  }

  RowBlock<T> rows_at(int64_t first, int64_t rows, int64_t columns) const {
    return {context_.input(0).as<T>() + (first * columns), context_.output().as<T>() + (first * columns),
            rows, columns};
  }
  const T* pivots_of(int64_t matrix) const { return rows_at(matrix * split_.middle, 1, split_.inner).source; }

  void normalise_rows() const {
    const auto rows =
        RowLoops::over(context_.input(0).shape, axes_.begin, std::array{&scale_.shape, &bias_.shape});
    const auto normalise = centres_ ? loops_.layer_norm : loops_.rms_norm;
    for_each_stretch<T>(
        context_, rows, norm_cost, [&](const RowBlock<T>& block, int64_t /*row*/, const Offsets& offsets) {
          normalise(block, {scale_.data + offsets[0], rows.inner.strides[0], scale_.normalised_size == 1},
                    {bias_.data + offsets[1], rows.inner.strides[1], bias_.normalised_size == 1}, epsilon_);
        });
  }

  // The first row is a near enough guess at the means for the sums not to cancel in float64.
  void sum_columns() const {
    const int64_t cost = std::min(block_rows, split_.middle) * split_.inner * 2;
    for_each_range(*context_.workers, split_.outer * blocks(), cost, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t matrix = block / blocks();
        const int64_t first = block % blocks() * block_rows;
        loops_.sum_columns(rows_at((matrix * split_.middle) + first,
                                   std::min(block_rows, split_.middle - first), split_.inner),
                           centres_ ? pivots_of(matrix) : nullptr, sums_of(block),
                           sums_of(block) + split_.inner);
      }
    });
  }

  // Leaves each column's mean and factor in its matrix's first block. False where T is too narrow for some.
  bool find_statistics() const {
    const int64_t columns = split_.inner;
    const double share = 1 / static_cast<double>(split_.middle);
    bool all_fit = true;
    for (int64_t matrix = 0; matrix < split_.outer; ++matrix) {
      double* sums = sums_of(matrix * blocks());
      for (int64_t block = 1; block < blocks(); ++block)
        std::transform(sums, sums + (2 * columns), sums + (2 * block * columns), sums, std::plus());
      T* statistics = statistics_of(matrix);
      const T* pivots = pivots_of(matrix);
      for (int64_t column = 0; column < columns; ++column) {
        const double shift = centres_ ? sums[column] * share : 0;
        const double variance = std::max((sums[columns + column] * share) - (shift * shift), 0.0);
        const double mean = sums[column] = centres_ ? pivots[column] + shift : 0;
        const double factor = sums[columns + column] = 1 / std::sqrt(variance + epsilon_);
        statistics[column] = static_cast<T>(mean);
        statistics[columns + column] = static_cast<T>(mean - statistics[column]);
        statistics[(2 * columns) + column] = static_cast<T>(factor);
        all_fit = all_fit && !(factor < 0x1p-60 || factor > 0x1p60);
      }
    }
    return all_fit;
  }

  // Calls body(matrix, block, scale, bias) for blocks of rows within one matrix.
  template <typename Body>
  void for_each_block(const Body& body) const {
    const auto row_stride = [](const NormParameter<T>& parameter) {
      return parameter.normalised_size == 1 ? 0 : parameter.kept_size;
    };
    const RowLoops rows = {
        .outer =
            broadcast_loops(context_.input(0).shape, axes_.begin, std::array{&scale_.shape, &bias_.shape}),
        .inner = {.size = split_.middle, .strides = {row_stride(scale_), row_stride(bias_)}},
        .columns = split_.inner};
    for_each_stretch<T>(
        context_, rows, 2, [&](const RowBlock<T>& block, int64_t row, const Offsets& offsets) {
          body(row / split_.middle, block,
               Coefficients<T>{scale_.data + offsets[0], rows.inner.strides[0], scale_.kept_size == 1},
               Coefficients<T>{bias_.data + offsets[1], rows.inner.strides[1], bias_.kept_size == 1});
        });
  }

  void rescale_columns() const {
    for_each_block([&](int64_t matrix, const RowBlock<T>& block, const Coefficients<T>& scale,
                       const Coefficients<T>& bias) {
      const T* statistics = statistics_of(matrix);
      loops_.rescale(block, {.mean = {.data = statistics},
                             .rest_of_mean = statistics + block.columns,
                             .factor = statistics + (2 * block.columns),
                             .scale = scale,
                             .bias = bias});
    });
  }

  void rescale_columns_in_float64() const {
    for_each_block([&](int64_t matrix, const RowBlock<T>& block, const Coefficients<T>& scale,
                       const Coefficients<T>& bias) {
      const double* means = sums_of(matrix * blocks());
      const double* factors = means + block.columns;
      for (int64_t row = 0; row < block.rows; ++row) {
        for (int64_t column = 0; column < block.columns; ++column) {
          const int64_t at = (row * block.columns) + column;
          const double normal = (block.source[at] - means[column]) * factors[column];
          block.target[at] = static_cast<T>((normal * scale.at(row, column)) + bias.at(row, column));
        }
      }
    });
  }

  const KernelContext& context_;
  const NormalisationLoops<T>& loops_;
  bool centres_;
  float epsilon_;
  AxisRange axes_;
  AxisSplit split_;
  NormParameter<T> scale_;
  NormParameter<T> bias_;
};

template <typename T>
class NormKernel final : public Kernel {
 public:
  explicit NormKernel(bool centres) : centres_(centres) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return NormRun<T>(context, loops_, centres_).scratch_bytes();
  }
  void run(KernelContext& context) const override { NormRun<T>(context, loops_, centres_).run(); }

 private:
  NormalisationLoops<T> loops_ = best_normalisation_loops<T>();
  bool centres_;
};

template <typename T>
class BatchNormKernel final : public Kernel {
 public:
  size_t scratch_bytes(const KernelContext& context) const override { return 2 * context.input(1).bytes(); }

  void run(KernelContext& context) const override {
    const auto& attributes = context.attributes<NormAttributes>();
    const TensorView& input = context.input(0);
    const int axis = normalise_axis(attributes.axis, input.rank());
    const AxisSplit split(input.shape, axis, axis + 1);
    auto* factors = reinterpret_cast<T*>(context.scratch);
    T* zeros = factors + split.middle;
    for (int64_t channel = 0; channel < split.middle; ++channel) {
      factors[channel] = 1 / std::sqrt(context.input(4).as<T>()[channel] + attributes.epsilon);
      zeros[channel] = 0;
    }

    // A row is either one point's channels, or part of one channel.
    const bool is_in_channel = split.inner > 1;
    const Loop inner = is_in_channel ? Loop{.size = split.middle, .strides = {1}} : Loop{.size = split.outer};
    const RowLoops rows = {.inner = inner, .columns = is_in_channel ? split.inner : split.middle};
    for_each_stretch<T>(context, rows, 1,
                        [&](const RowBlock<T>& block, int64_t /*row*/, const Offsets& offsets) {
                          const auto by_channel = [&](int index) {
                            return Coefficients<T>{context.input(index).as<T>() + offsets[0],
                                                   inner.strides[0], is_in_channel};
                          };
                          loops_.rescale(block, {.mean = by_channel(3),
                                                 .rest_of_mean = zeros + offsets[0],
                                                 .factor = factors + offsets[0],
                                                 .scale = by_channel(1),
                                                 .bias = by_channel(2)});
                        });
  }

 private:
  NormalisationLoops<T> loops_ = best_normalisation_loops<T>();
};

template <typename T>
class LocalResponseKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    constexpr int64_t element_cost = 8;
    const auto& attributes = context.attributes<LocalResponseNormAttributes>();
    const AxisSplit split(context.input(0).shape, 1, 2);
    if (split.inner == 1 && attributes.size <= longest_padded_response - split.middle) {
      return for_each_stretch<T>(context, {.inner = {.size = split.outer}, .columns = split.middle},
                                 element_cost,
                                 [&](const RowBlock<T>& block, int64_t /*row*/, const Offsets& /*offsets*/) {
                                   loops_.respond_along_rows(block, attributes);
                                 });
    }
    for_each_column_group(
        *context.workers, split, element_cost, [&](int64_t outer, int64_t column, int64_t columns) {
          const int64_t offset = (outer * split.middle * split.inner) + column;
          loops_.respond_down_columns({context.input(0).as<T>() + offset, context.output().as<T>() + offset,
                                       split.middle, split.inner},
                                      columns, attributes);
        });
  }

 private:
  NormalisationLoops<T> loops_ = best_normalisation_loops<T>();
};

bool suits_norm(const Node& node, int parameter) {
  if (!node.has_input(parameter)) return true;
  const TensorType& input = node.input(0).type();
  const TensorType& type = node.input(parameter).type();
  if (!input.shape || !type.shape) return false;
  const AxisRange axes = node.attributes<LayerNormAttributes>().axes(input.rank());
  return extent_of(type, input, axes) != Extent::other &&
         extent_of(type, input, {axes.end, input.rank()}) != Extent::other;
}

// Squares that underflow, and a base that cancels, must not matter.
bool has_firm_base(const LocalResponseNormAttributes& attributes) {
  return attributes.bias >= 0x1p-30 && attributes.alpha >= 0 && attributes.alpha <= 0x1p30;
}

template <typename T>
void offer_normalisation_of(ElementType type, const Node& node, std::vector<Offer>& offers) {
  const auto has_type = [&](const Value* input) { return input == nullptr || input->type().element == type; };
  if (!std::ranges::all_of(node.inputs(), has_type)) return;
  if (node.is(ops::batch_norm)) {
    offers.push_back(simple_offer<BatchNormKernel<T>>(family, input_bit(0)));
    offers.back().takes_tail = true;
  } else if ((node.is(ops::layer_norm) || node.is(ops::rms_norm)) && suits_norm(node, 1) &&
             suits_norm(node, 2)) {
    offers.push_back(simple_offer<NormKernel<T>>(family, input_bit(0), node.is(ops::layer_norm)));
    offers.back().takes_tail = true;
  }
}

}  // namespace

void offer_normalisation(const Node& node, std::vector<Offer>& offers) {
  offer_normalisation_of<float>(ElementType::float32, node, offers);
  offer_normalisation_of<double>(ElementType::float64, node, offers);
  offer_rotary(node, offers);
}

void offer_local_response(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::local_response_norm) || !has_firm_base(node.attributes<LocalResponseNormAttributes>()))
    return;
  const ElementType type = node.input(0).type().element;
  if (type == ElementType::float32) offers.push_back(simple_offer<LocalResponseKernel<float>>(family, 0));
  if (type == ElementType::float64) offers.push_back(simple_offer<LocalResponseKernel<double>>(family, 0));
}

}  // namespace graphmill::vector
