// Builds graphs and tensors from verified metadata. The type rules run again, so nothing in it is taken on
// trust.
#pragma once

#include <unordered_map>

#include "ir/graph.h"
#include "ir/nesting.h"
#include "ops/custom.h"
#include "schema_generated.h"
#include "store/container.h"

namespace graphmill::store {

using StoredGraphs = flatbuffers::Vector<flatbuffers::Offset<schema::Graph>>;

std::vector<std::string> strings_of(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& stored);
TensorType type_of(const flatbuffers::String& spelling);

class SectionReader {
 public:
  SectionReader(Container& container, const schema::Portable& portable)
      : container(container), sections_(*portable.sections()) {}

  int64_t count() const { return sections_.size(); }
  Section section(int64_t number) const;
  Tensor tensor(const schema::Tensor& stored) const;

  Container& container;

 private:
  const flatbuffers::Vector<const schema::Section*>& sections_;
};

class GraphReader {
 public:
  // `custom_ops` may be null.
  GraphReader(const SectionReader& sections, const StoredGraphs& graphs, const CustomOps* custom_ops)
      : sections_(sections), graphs_(graphs), custom_ops_(custom_ops) {}

  Graph read(int64_t position);
  // All that the graphs read so far own, at any depth.
  std::vector<Subgraph> subgraphs() const {
    std::vector<Subgraph> graphs;
    graphs.reserve(subgraphs_.size());
    for (const auto& [position, entry] : subgraphs_) graphs.push_back(entry.first);
    return graphs;
  }

  // The constants that were stored without elements. They are zeros that take no memory.
  std::vector<const Node*> hollow_constants;

 private:
  class FieldReader;

  Graph read(int64_t position, int depth, Extent& extent);
  Subgraph read_subgraph(int64_t position, int depth, Extent& user);

  const SectionReader& sections_;
  const StoredGraphs& graphs_;
  const CustomOps* custom_ops_;
  std::unordered_map<int64_t, std::pair<Subgraph, Extent>> subgraphs_;
};

}  // namespace graphmill::store
