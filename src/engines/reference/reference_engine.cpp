// Runs each op's plain kernel: the oracle for the other engines, and the fallback where they have no offer.
#include "engines/engine.h"

namespace graphmill {
namespace {

class PlainKernel final : public Kernel {
 public:
  explicit PlainKernel(const Op& op) : op_(op) {}

  void run(KernelContext& context) const override { op_.kernel(context); }

 private:
  const Op& op_;
};

class ReferenceEngine final : public Engine {
 public:
  std::string_view name() const override { return "reference"; }
  bool may_attach() const override { return true; }

  void offer(const Node& node, std::vector<Offer>& offers) const override {
    const Op& op = node.op();
    if (op.kernel == nullptr) return;
    offers.push_back({.family = "plain",
                      .in_place_inputs = op.in_place_inputs,
                      .build = [&op](Packer& /*packer*/) { return std::make_unique<PlainKernel>(op); }});
  }
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine() {
  return std::make_unique<ReferenceEngine>();
}

}  // namespace graphmill
