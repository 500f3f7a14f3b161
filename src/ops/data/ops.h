// The ops of input pipelines. A dataset is a handle to a recipe, and an iterator is a position in one.
#pragma once

#include "ir/op.h"

namespace graphmill {

class Iterator;

struct ElementAttributes {
  // One for each component.
  std::vector<TensorType> types;
  void visit(AttributeVisitor& visitor) { visitor.list("types", types); }
};

struct DatasetAttributes {
  // Of the components. A list takes their number from here, and a range its type. Others need none.
  std::vector<TensorType> types;
  // The function, for a dataset that has one. Its last parameters take the node's captures.
  std::vector<Subgraph> graphs;
  void visit(AttributeVisitor& visitor) {
    visitor.list("types", types);
    visitor.field("graphs", graphs);
  }
};

struct IteratorAttributes {
  // In the State. Without one, each run of the node makes an iterator that ends with the run.
  std::string name;
  // For a one-shot iterator: a graph without parameters, which gives the dataset.
  std::vector<Subgraph> graphs;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.field("graphs", graphs);
  }
};

struct NamedReadAttributes {
  IteratorAttributes iterator;
  ElementAttributes element;
  void visit(AttributeVisitor& visitor) {
    iterator.visit(visitor);
    element.visit(visitor);
  }
};

namespace ops {
// These have DatasetAttributes, and give a dataset. A negative count means no limit.
extern const Op list_dataset;   // (the components of one element after another...)
extern const Op slice_dataset;  // (components...): their rows.
extern const Op range_dataset;  // (start, stop, step)
// (seed, second seed, reseeds, is unseeded?): uint32 values as int64, without end. An unseeded dataset mixes
// the RandomSeed into its own.
extern const Op random_dataset;
extern const Op tfrecord_dataset;      // (paths, compression, offsets?)
extern const Op text_line_dataset;     // (paths, compression)
extern const Op fixed_length_dataset;  // (paths, compression, header bytes, record bytes, footer bytes)

extern const Op take_dataset;         // (dataset, count)
extern const Op skip_dataset;         // (dataset, count)
extern const Op repeat_dataset;       // (dataset, count)
extern const Op shard_dataset;        // (dataset, shards, index)
extern const Op shuffle_dataset;      // (dataset, buffer size, seed, second seed, reshuffles, is unseeded?)
extern const Op cache_dataset;        // (dataset)
extern const Op counted_dataset;      // (dataset, count): the same elements, or an error if not that many.
extern const Op lenient_dataset;      // (dataset): leaves out the elements that are bad input.
extern const Op zip_dataset;          // (datasets...)
extern const Op concatenate_dataset;  // (dataset, dataset)

// (dataset, size, drops remainder), and for padding a shape for each component, then a value for each.
extern const Op batch_dataset;
extern const Op unbatch_dataset;  // (dataset)
extern const Op window_dataset;   // (dataset, size, shift, stride, drops remainder): components are datasets.

extern const Op map_dataset;         // (dataset, captures...)
extern const Op filter_dataset;      // (dataset, captures...)
extern const Op take_while_dataset;  // (dataset, captures...)
extern const Op interleave_dataset;  // (dataset, cycle length, block length, captures...)
// (dataset, state count, states..., captures...). The function takes the states before the element, and gives
// the next ones before its own element.
extern const Op scan_dataset;

extern const Op iterator;        // (), IteratorAttributes: a handle.
extern const Op make_iterator;   // (dataset, iterator): done.
extern const Op iterator_name;   // (iterator): a string.
extern const Op named_iterator;  // (string): the handle of an iterator in the State.
// (iterator), ElementAttributes: the components, and then whether the data is exhausted instead.
extern const Op get_next;
// (), NamedReadAttributes, internal: the same, with symbols for the sizes that vary.
extern const Op get_next_sized;
// (iterator): a sequence, which is empty at the end. It holds the only component, or a sequence for each.
extern const Op get_next_optional;
}  // namespace ops

// The iterator of that name in the State. A one-shot iterator is initialised if it has not been.
Iterator& find_iterator(const IteratorAttributes& attributes, State& state);

// Whether the op belongs on the data engine.
bool is_data_op(const Op& op);

void register_data_ops(OpList& list);

}  // namespace graphmill
