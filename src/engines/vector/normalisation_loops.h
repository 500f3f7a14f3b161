// The innermost loops of softmax and the normalisation layers. The target may be the source.
#pragma once

#include "engines/vector/broadcast.h"

namespace graphmill::vector {

// Softmax, or its logarithm, along each of `rows` consecutive rows.
void softmax_rows(const float* source, float* target, int64_t rows, int64_t columns, bool logarithm);
// The same down each of `columns` neighbouring columns, whose rows lie `stride` floats apart.
void softmax_columns(const float* source, float* target, int64_t rows, int64_t columns, int64_t stride,
                     bool logarithm);

// Brings a row to mean 0 and variance 1, then applies the scale and the bias.
void layer_norm_row(const float* source, const Run& scale, const Run& bias, float epsilon, float* target,
                    int64_t count);
// (x - mean) * factor + bias, for runs in that order.
void batch_norm_run(const Runs& runs, float* target, int64_t count);

}  // namespace graphmill::vector
