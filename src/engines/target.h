// The engines that a compilation may use, and the machine that it is for. The host's engines share their
// nodes until all passes have run. A device has its nodes to itself.
#pragma once

#include "engines/cache_sizes.h"
#include "engines/engine.h"

namespace graphmill {

class Target {
 public:
  struct Choice {
    const Engine* engine;
    Offer offer;
  };

  // With `reference_only`, every node that is not an input, a constant or an output gets its plain kernel.
  // `disabled` may name kernel families, among other things. The extra engines are devices.
  explicit Target(bool reference_only = false, std::vector<std::string> disabled = {},
                  std::vector<std::shared_ptr<const Engine>> extra_engines = {});

  // The first of the cheapest offers, from the node's engine if it has been placed. Fails if there is none.
  Choice choose(const Node& node) const;
  // The device that claims the unplaced node, or has the cheapest offer for it. Null if it stays on the host.
  const Engine* device_for(const Node& node) const;
  // What Node::engine is, during the engines' passes, for the nodes that this engine may rewrite.
  std::string_view partition_of(const Engine& engine) const;

  std::span<const std::shared_ptr<const Engine>> engines() const { return engines_; }
  std::span<const std::shared_ptr<const Engine>> devices() const { return engines().last(device_count_); }
  std::vector<std::string_view> optional_families() const;

  CacheSizes caches = machine_caches();

 private:
  bool is_device(const Engine& engine) const;
  std::optional<Choice> cheapest(const Node& node) const;

  // The host's come first.
  std::vector<std::shared_ptr<const Engine>> engines_;
  size_t device_count_;
  std::vector<std::string> disabled_;
};

}  // namespace graphmill
