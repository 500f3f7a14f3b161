#include "ops/op_set.h"

#include "ir/boundary_ops.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/axis_lists.h"
#include "ops/binary.h"
#include "ops/collective.h"
#include "ops/complex.h"
#include "ops/control_flow.h"
#include "ops/convolution.h"
#include "ops/coupling.h"
#include "ops/custom.h"
#include "ops/data/ops.h"
#include "ops/determinant.h"
#include "ops/end_of_sequence.h"
#include "ops/example.h"
#include "ops/forest.h"
#include "ops/frames.h"
#include "ops/fused_elementwise.h"
#include "ops/gradients.h"
#include "ops/image.h"
#include "ops/indexing.h"
#include "ops/integer_product.h"
#include "ops/matrix.h"
#include "ops/movement.h"
#include "ops/normalisation.h"
#include "ops/optimiser.h"
#include "ops/patches.h"
#include "ops/pooling.h"
#include "ops/quantisation.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/refusal.h"
#include "ops/regions.h"
#include "ops/reordering.h"
#include "ops/requirements.h"
#include "ops/resize.h"
#include "ops/scatter.h"
#include "ops/search.h"
#include "ops/sequence.h"
#include "ops/sequence_edit.h"
#include "ops/shape.h"
#include "ops/small_floats.h"
#include "ops/sparse.h"
#include "ops/special_functions.h"
#include "ops/strided_slice.h"
#include "ops/string_reduction.h"
#include "ops/strings.h"
#include "ops/summary.h"
#include "ops/table.h"
#include "ops/unary.h"
#include "ops/variables.h"
#include "ops/warping.h"
#include "ops/wave.h"
#include "ops/words.h"

namespace graphmill {

OpList all_ops() {
  OpList list;
  register_boundary_ops(list);
  register_activation_ops(list);
  register_attention_ops(list);
  register_binary_ops(list);
  register_collective_ops(list);
  register_complex_ops(list);
  register_control_flow_ops(list);
  register_convolution_ops(list);
  register_data_ops(list);
  register_end_of_sequence_ops(list);
  register_custom_ops(list);
  register_coupling_ops(list);
  register_forest_ops(list);
  register_frame_ops(list);
  register_fused_elementwise_ops(list);
  register_gradient_ops(list);
  register_image_ops(list);
  register_indexing_ops(list);
  register_integer_product_ops(list);
  register_matrix_ops(list);
  register_movement_ops(list);
  register_normalisation_ops(list);
  register_optimiser_ops(list);
  register_patch_ops(list);
  register_pooling_ops(list);
  register_quantisation_ops(list);
  register_random_ops(list);
  register_recurrent_ops(list);
  register_reduction_ops(list);
  register_region_ops(list);
  register_warping_ops(list);
  register_determinant_ops(list);
  register_resize_ops(list);
  register_scatter_ops(list);
  register_refusal_ops(list);
  register_requirement_ops(list);
  register_word_ops(list);
  register_sequence_edit_ops(list);
  register_sequence_read_ops(list);
  register_sequence_write_ops(list);
  register_small_float_ops(list);
  register_sparse_ops(list);
  register_example_ops(list);
  register_summary_ops(list);
  register_table_ops(list);
  register_string_ops(list);
  register_string_reduction_ops(list);
  register_string_conversion_ops(list);
  register_shape_ops(list);
  register_axis_list_ops(list);
  register_reordering_ops(list);
  register_search_ops(list);
  register_special_function_ops(list);
  register_strided_slice_ops(list);
  register_unary_ops(list);
  register_variable_ops(list);
  register_wave_ops(list);
  return list;
}

}  // namespace graphmill
