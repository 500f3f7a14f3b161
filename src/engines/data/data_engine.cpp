#include "engines/data/data_engine.h"

#include "ops/data/ops.h"

namespace graphmill {
namespace {

class DataEngine final : public Engine {
 public:
  std::string_view name() const override { return "data"; }
  bool is_independent() const override { return true; }

  void offer(const Node& node, std::vector<Offer>& offers) const override {
    if (!is_data_op(node.op())) return;
    reference_->offer(node, offers);
    offers.back().family = "dataset";
    offers.back().cost = plain_cost / 2;
  }

 private:
  std::unique_ptr<Engine> reference_ = make_reference_engine();
};

}  // namespace

std::unique_ptr<Engine> make_data_engine() {
  return std::make_unique<DataEngine>();
}

}  // namespace graphmill
