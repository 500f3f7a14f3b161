// What the converters of ai.onnx.ml share. Where its specification is silent, they do as ONNX Runtime does.
#pragma once

#include "import/onnx/converters.h"

namespace graphmill::onnx {

// In the order of TreeEnsemble's numbers.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform read_post_transform(NodeContext& node);
// Of scores [rows, classes].
Term transform_scores(Term scores, PostTransform transform);
// The same for a regressor. One target takes no softmax, which would make it a constant.
Term transform_targets(Term scores, int64_t targets, PostTransform transform);
// From one column of scores to two: 1 - score and score.
Term with_complement(Term scores);

// What one score for two classes tells of the second. The first's is 1 - score, or -score.
enum class ScoreKind : std::uint8_t { probability, margin };
// What the transform takes. Without one, a score is of the kind `plain`.
ScoreKind kind_taken_by(PostTransform transform, ScoreKind plain);
// From one column of scores to the transformed scores of both classes.
Term both_scores(Term scores, PostTransform transform, ScoreKind plain);

// Input 0 as [rows, features] of that type. A vector is one row.
Term feature_rows(NodeContext& node, ElementType element = ElementType::float32);
// A float32 tensor of a list attribute, which must have that many entries.
Term real_constant(NodeContext& node, std::string_view name, const Shape& shape);
// A vector of the first of these attributes that the node has, whose name tells its type. Null without any.
Term listed_constant(NodeContext& node, std::initializer_list<std::string_view> names);
int64_t length_of(const Value* constant);

Term read_class_labels(NodeContext& node);
// For each row, the label of its first highest score.
Term best_label(Term labels, Term scores);
// For each row, the second label if its one score is above the limit, and else the first.
Term label_above(Term labels, Term scores, double limit);

}  // namespace graphmill::onnx
