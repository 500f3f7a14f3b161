// The engines that a compilation may use.
#pragma once

#include "engines/engine.h"

namespace graphmill {

class Target {
 public:
  struct Choice {
    const Engine* engine;
    Offer offer;
  };

  // With `reference_only`, every node that is not an input, a constant or an output gets its plain kernel.
  // `disabled` may name kernel families, among other things.
  explicit Target(bool reference_only = false, std::vector<std::string> disabled = {},
                  std::vector<std::shared_ptr<const Engine>> extra_engines = {});

  // The first of the cheapest offers, from the node's engine if it has been placed. Fails if there is none.
  Choice choose(const Node& node) const;
  std::vector<std::string_view> optional_families() const;

 private:
  std::vector<std::shared_ptr<const Engine>> engines_;
  std::vector<std::string> disabled_;
};

}  // namespace graphmill
