// The reference loops that move elements about.
#include <string.h>

#include "cpu/layout.h"
#include "cpu/reference/reference.h"
#include "ir/op_table.h"
#include "ir/scalar.h"
#include "ir/type.h"

static void move(const brisk_node_t* node, void* target, int64_t to, const void* source,
                 int64_t from, int64_t count) {
  int64_t size = (int64_t)brisk_dtypes[node->type.dtype].size;
  memcpy((char*)target + to * size, (const char*)source + from * size, count * size);
}

void brisk_reference_view(const brisk_node_t* node, const void* const* inputs, void* result) {
  brisk_layout_t layout = brisk_layout_dense(brisk_node_input_type(node, 0));
  brisk_layout_view(&layout, node);
  int64_t count = brisk_type_elements(&node->type);
  for (int64_t i = 0; i < count; i++) {
    move(node, result, i, inputs[0], brisk_layout_place(&layout, i), 1);
  }
}

void brisk_reference_pad(const brisk_node_t* node, const void* const* inputs, void* result) {
  int64_t count = brisk_type_elements(&node->type);
  for (int64_t i = 0; i < count; i++) move(node, result, i, inputs[1], 0, 1);
  brisk_layout_t layout = brisk_layout_of_padded(node);
  count = brisk_layout_elements(&layout);
  for (int64_t i = 0; i < count; i++) {
    move(node, result, brisk_layout_place(&layout, i), inputs[0], i, 1);
  }
}

void brisk_reference_concat(const brisk_node_t* node, const void* const* inputs, void* result) {
  int axis = (int)brisk_node_int(node, 0);
  int64_t rows = brisk_type_span(&node->type, 0, axis);
  int64_t written = 0;
  for (int64_t row = 0; row < rows; row++) {
    for (int i = 0; i < node->input_count; i++) {
      int64_t width = brisk_type_span(brisk_node_input_type(node, i), axis, node->type.rank);
      move(node, result, written, inputs[i], row * width, width);
      written += width;
    }
  }
}

typedef struct {
  const brisk_type_t* indexed;
  const int32_t* indices;
  int depth;  // axes that a row of indices addresses
  int64_t rows;
  int64_t width;  // elements of a slice
} indexing_t;

static indexing_t indexing_of(const brisk_node_t* node, const void* const* inputs) {
  const brisk_type_t* indexed = brisk_node_input_type(node, 0);
  const brisk_type_t* indices = brisk_node_input_type(node, 1);
  int depth = (int)indices->shape[indices->rank - 1];
  return (indexing_t){indexed, inputs[1], depth, brisk_type_span(indices, 0, indices->rank - 1),
                      brisk_type_span(indexed, depth, indexed->rank)};
}

// The first element of the slice that a row addresses, or -1 if that is outside.
static int64_t slice_start(const indexing_t* indexing, int64_t row) {
  int64_t slice = 0;
  for (int axis = 0; axis < indexing->depth; axis++) {
    int64_t index = indexing->indices[row * indexing->depth + axis];
    if (index < 0 || index >= indexing->indexed->shape[axis]) return -1;
    slice = slice * indexing->indexed->shape[axis] + index;
  }
  return slice * indexing->width;
}

void brisk_reference_gather(const brisk_node_t* node, const void* const* inputs, void* result) {
  indexing_t indexing = indexing_of(node, inputs);
  size_t bytes = indexing.width * brisk_dtypes[node->type.dtype].size;
  for (int64_t row = 0; row < indexing.rows; row++) {
    int64_t start = slice_start(&indexing, row);
    if (start < 0) {
      memset((char*)result + row * bytes, 0, bytes);
    } else {
      move(node, result, row * indexing.width, inputs[0], start, indexing.width);
    }
  }
}

static void combine_slice(brisk_op_t combiner, brisk_dtype_t dtype, void* target, int64_t to,
                          const void* source, int64_t from, int64_t count) {
  // An embedding's gradient comes this way, and float32 addition needs no widening to be exact.
  if (combiner == BRISK_OP_ADD && dtype == BRISK_FLOAT32) {
    for (int64_t i = 0; i < count; i++)
      ((float*)target)[to + i] += ((const float*)source)[from + i];
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    brisk_scalar_store(dtype, target, to + i,
                       brisk_scalar_apply(combiner, dtype, brisk_scalar_load(dtype, target, to + i),
                                          brisk_scalar_load(dtype, source, from + i)));
  }
}

void brisk_reference_scatter(const brisk_node_t* node, const void* const* inputs, void* result) {
  indexing_t indexing = indexing_of(node, inputs);
  if (result != inputs[0]) memcpy(result, inputs[0], brisk_type_bytes(&node->type));
  for (int64_t row = 0; row < indexing.rows; row++) {
    int64_t start = slice_start(&indexing, row);
    if (start < 0) continue;
    if (node->op == BRISK_OP_SCATTER_SET) {
      move(node, result, start, inputs[2], row * indexing.width, indexing.width);
    } else {
      combine_slice(brisk_ops[node->op].combiner, node->type.dtype, result, start, inputs[2],
                    row * indexing.width, indexing.width);
    }
  }
}
