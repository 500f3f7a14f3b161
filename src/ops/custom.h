// Ops that a user's program supplies, for what a model holds and Graphmill lacks.
#pragma once

#include <functional>
#include <map>

#include "ir/op.h"

namespace graphmill {

// The attributes are the model's own. Numbers and strings come as vectors, even where there is only one.
struct CustomOp {
  // Gives the outputs' types, for real or symbolic inputs. Unset for one output of the first input's type.
  std::function<std::vector<TensorType>(std::span<const TensorType> inputs, const NamedTensors& attributes)>
      describe;
  // A pure function, which may be called from several threads at once, and while compiling.
  std::function<std::vector<Tensor>(std::span<const Tensor> inputs, const NamedTensors& attributes)> run;
};

// By TensorFlow's op type, or by ONNX's, with "domain." before it outside the default domain.
class CustomOps {
 public:
  void add(const std::string& name, CustomOp op);
  // Null where there is none.
  std::shared_ptr<const CustomOp> find(std::string_view name) const;

 private:
  std::map<std::string, std::shared_ptr<const CustomOp>, std::less<>> ops_;
};

struct CustomAttributes {
  std::string name;
  std::vector<std::string> keys;
  std::vector<Tensor> values;
  // No field, since no file can hold it.
  std::shared_ptr<const CustomOp> code;

  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.list("keys", keys);
    visitor.list("values", values);
  }
};

// Fails if `registered`, which may be null, has no op of that name.
CustomAttributes custom_attributes(const CustomOps* registered, std::string name,
                                   const NamedTensors& attributes);
// For attributes that were read from a file.
CustomAttributes with_code(const CustomOps* registered, CustomAttributes attributes);

namespace ops {
extern const Op custom;
}  // namespace ops

void register_custom_ops(OpList& list);

}  // namespace graphmill
