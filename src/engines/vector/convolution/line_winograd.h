// Winograd's method for filters that extend along one axis only, as in models of sound and text.
#pragma once

#include "engines/vector/convolution/convolver.h"

namespace graphmill::vector {

// Whether the method can win with these filters, at stride 1, on outputs of some size.
bool suits_line_winograd(const Filters& filters);
// Whether it beats the direct method on so many lines of outputs, each of that length.
bool line_winograd_pays(const Filters& filters, int64_t lines, int64_t length);

// For filters that suit it. Lengths are often known only while running, so it also keeps the direct method.
std::unique_ptr<Convolver> make_line_winograd_convolver(const Filters& filters);

}  // namespace graphmill::vector
