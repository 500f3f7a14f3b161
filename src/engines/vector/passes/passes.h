// The passes that fit a graph to the vector engine's kernels.
#pragma once

#include "passes/pass.h"

namespace graphmill::passes {

// A graph pass: computes float16 and bfloat16 in float32, with casts at the borders.
extern const Pass widen_halves;
// A graph pass: runs convolution and pooling channels-last, and keeps that layout between them.
extern const Pass choose_layout;
// Moves bias, residual and activation into Dense and FusedConv.
extern const Pass fuse_epilogues;
// Moves bias, residual, activation and quantisation into IntegerDense and IntegerConv.
extern const Pass fuse_integer_epilogues;
// Makes the matmuls that feed an Attention from one input into one matmul.
extern const Pass merge_projections;
// A graph pass: marks a large model's weights to be kept in 16 bits, where they need no more.
extern const Pass compact_weights;
// A graph pass: makes one step of each region of elementwise nodes (regions.h).
extern const Pass fuse_elementwise;
// A graph pass: makes a ConvChain of convolutions that each feed only the next.
extern const Pass chain_convolutions;

}  // namespace graphmill::passes
