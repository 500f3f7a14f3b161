// A visitor that leaves all attributes alone, for others to override in part.
#pragma once

#include "ir/attributes.h"

namespace graphmill {

class IdleVisitor : public AttributeVisitor {
 public:
  void field(std::string_view /*name*/, bool& /*value*/) override {}
  void field(std::string_view /*name*/, int64_t& /*value*/) override {}
  void field(std::string_view /*name*/, float& /*value*/) override {}
  void field(std::string_view /*name*/, std::string& /*value*/) override {}
  void field(std::string_view /*name*/, Shape& /*value*/) override {}
  void field(std::string_view /*name*/, Dims& /*value*/) override {}
  void field(std::string_view /*name*/, ElementType& /*value*/) override {}
  void field(std::string_view /*name*/, TensorType& /*value*/) override {}
  void field(std::string_view /*name*/, Tensor& /*value*/) override {}
  void field(std::string_view /*name*/, std::vector<Subgraph>& /*value*/) override {}

 protected:
  size_t choose(std::string_view /*name*/, size_t index,
                std::span<const std::string_view> /*names*/) override {
    return index;
  }
};

}  // namespace graphmill
