#include "engines/collective/collective_engine.h"

#include "ops/collective/collective.h"

namespace graphmill {
namespace {

class CollectiveEngine final : public Engine {
 public:
  std::string_view name() const override { return collective_engine_name; }
  bool is_independent() const override { return true; }

  void offer(const Node& node, std::vector<Offer>& offers) const override {
    if (!is_collective(node.op())) return;
    reference_->offer(node, offers);
    offers.back().family = "mpi";
    offers.back().cost = plain_cost / 2;
  }

 private:
  std::unique_ptr<Engine> reference_ = make_reference_engine();
};

}  // namespace

std::unique_ptr<Engine> make_collective_engine() {
  return std::make_unique<CollectiveEngine>();
}

}  // namespace graphmill
