// The "elementwise" family: a node with an element loop, or a region of such nodes.
#include "engines/vector/elementwise/tiling.h"
#include "engines/vector/simple_offer.h"
#include "ops/elementwise/fused.h"

namespace graphmill::vector {
namespace {

constexpr std::string_view family = "elementwise";

class TileKernel final : public Kernel {
 public:
  explicit TileKernel(TileProgram program) : program_(std::move(program)) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return program_.fold ? Tiling(program_, context.inputs, context.outputs).scratch_bytes() : 0;
  }

  void run(KernelContext& context) const override {
    run_tiles(program_, context.inputs, context.outputs, *context.workers, context.scratch);
  }

 private:
  TileProgram program_;
};

// Such an input has been read at a position by the time that the only output is written there.
InputSet inputs_read_in_order(const TileProgram& program) {
  if (program.fold || std::ssize(program.ports) > program.reads + 1) return 0;
  InputSet in_order = 0;
  InputSet viewed = 0;
  for (const TileProgram::Port& port : std::span(program.ports).first(program.reads))
    (port.view ? viewed : in_order) |= input_bit(port.index);
  return in_order & ~viewed;
}

}  // namespace

void offer_elementwise(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::fused)) {
    if (const std::optional<TileProgram> program = tile_program_of(node, nullptr))
      offers.push_back(simple_offer<TileKernel>(family, inputs_read_in_order(*program), *program));
  } else if (const std::optional<ElementLoop> loop = element_loop_for(node)) {
    offers.push_back({.family = family,
                      .cost = vector_cost,
                      .in_place_inputs = input_bit(loop->operand_count) - 1,
                      .build = [&node](Packer& /*packer*/) {
                        return std::make_unique<const TileKernel>(tile_program_of(node));
                      }});
  }
}

}  // namespace graphmill::vector
