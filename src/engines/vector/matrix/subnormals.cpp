#include "engines/vector/matrix/subnormals.h"

#include "base/float_mode.h"
#include "engines/vector/matrix/magnitudes.h"

namespace graphmill::vector {
namespace {

class FlushingKernel final : public Kernel {
 public:
  FlushingKernel(std::unique_ptr<const Kernel> kernel, std::span<const Tensor* const> weights, Packer& packer)
      : kernel_(std::move(kernel)) {
    if (weights.empty()) return;
    const std::shared_ptr<void> storage = packer.pack(sizeof(Magnitudes), [&](void* memory) {
      Magnitudes all;
      for (const Tensor* tensor : weights) {
        const Magnitudes found = magnitudes_of(*tensor);
        all.has_subnormal |= found.has_subnormal;
        all.has_huge |= found.has_huge;
      }
      *static_cast<Magnitudes*>(memory) = all;
    });
    weights_ = *static_cast<const Magnitudes*>(storage.get());
  }

  size_t scratch_bytes(const KernelContext& context) const override {
    return kernel_->scratch_bytes(context);
  }

  void run(KernelContext& context) const override {
    if (subnormals_matter(context)) return kernel_->run(context);
    const FlushedSubnormals flushed;
    kernel_->run(context);
  }

 private:
  static std::optional<Magnitudes> cached_magnitudes(const KernelContext& context) {
    if (context.weight_cache == nullptr) return std::nullopt;
    const auto scan = [&](void* memory) {
      *static_cast<Magnitudes*>(memory) = magnitudes_of(context.input(1));
    };
    return *static_cast<const Magnitudes*>(context.weight_cache->pack(sizeof(Magnitudes), scan).get());
  }

  // Nearly always the cheaper side settles it.
  bool subnormals_matter(const KernelContext& context) const {
    const std::optional<Magnitudes> weights = weights_ ? weights_ : cached_magnitudes(context);
    const int larger = weights || context.input(0).size() > context.input(1).size() ? 0 : 1;
    const Magnitudes first = weights ? *weights : magnitudes_of(context.input(1 - larger));
    if (!first.has_subnormal && !first.has_huge) return false;
    const Magnitudes second = magnitudes_of(context.input(larger));
    return (first.has_subnormal && second.has_huge) || (first.has_huge && second.has_subnormal);
  }

  std::unique_ptr<const Kernel> kernel_;
  std::optional<Magnitudes> weights_;
};

}  // namespace

void flush_subnormals(const Node& node, Offer& offer) {
  if (!is_float(node.input(0).type().element)) return;
  offer.build = [&node, packed = offer.packed_inputs, build = std::move(offer.build)](Packer& packer) {
    std::vector<const Tensor*> weights;
    for (int index = 0; index < node.input_count(); ++index) {
      if ((packed & input_bit(index)) != 0 && node.has_input(index))
        weights.push_back(node.input(index).constant());
    }
    return std::make_unique<FlushingKernel>(build(packer), weights, packer);
  };
}

}  // namespace graphmill::vector
