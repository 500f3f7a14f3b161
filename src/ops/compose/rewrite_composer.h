// Lets a pass compose terms.
#pragma once

#include "ir/rewriter.h"
#include "ops/compose/term.h"

namespace graphmill::compose {

class RewriteComposer final : public Composer {
 public:
  explicit RewriteComposer(Rewriter& rewriter) : rewriter_(rewriter) {}

 private:
  Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) override {
    return rewriter_.add(op, std::move(inputs), std::move(attributes)).producer();
  }

  Rewriter& rewriter_;
};

}  // namespace graphmill::compose
