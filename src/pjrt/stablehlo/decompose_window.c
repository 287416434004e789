// StableHLO's select_and_scatter has no dilation and no negative padding. For those, the gradient
// of a window's maximum goes tap by tap.
#include "base/integers.h"
#include "ir/builder.h"
#include "ir/geometry.h"
#include "passes/rewrite.h"
#include "pjrt/stablehlo/decompose.h"

// The outputs for which one tap reads the input and not its padding, and what they read.
typedef struct {
  int64_t first[BRISK_MAX_RANK];
  int64_t limit[BRISK_MAX_RANK];
  int64_t stride[BRISK_MAX_RANK];
  int64_t size[BRISK_MAX_RANK];  // of the tensor that this is a part of
  int rank;
} part_t;

static part_t all_of(const brisk_type_t* type) {
  part_t part = {.rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++) {
    part.limit[axis] = part.size[axis] = type->shape[axis];
    part.stride[axis] = 1;
  }
  return part;
}

static brisk_value_t take(brisk_graph_t* graph, brisk_value_t x, const part_t* part) {
  return brisk_build_slice(graph, x, (brisk_ints_t){part->first, part->rank},
                           (brisk_ints_t){part->limit, part->rank},
                           (brisk_ints_t){part->stride, part->rank});
}

// The inverse, with zeros around and between.
static brisk_value_t put(brisk_graph_t* graph, brisk_value_t x, const part_t* part) {
  brisk_axes_t high = {0};
  brisk_axes_t interior = {0};
  for (int axis = 0; axis < part->rank; axis++) {
    brisk_axes_push(&high, part->size[axis] - part->limit[axis]);
    brisk_axes_push(&interior, part->stride[axis] - 1);
  }
  return brisk_build_pad(graph, x, 0, (brisk_ints_t){part->first, part->rank},
                         brisk_axes_list(&high), brisk_axes_list(&interior));
}

// False if the tap reads nothing but padding.
static bool narrow_to_tap(const brisk_geometry_t* geometry, int64_t tap, part_t* input,
                          part_t* output) {
  for (int axis = input->rank - 2; axis >= 1; axis--) {
    const brisk_window_axis_t* window =
        &geometry->axes[BRISK_SPATIAL_AXES + 1 - input->rank + axis];
    int64_t offset = tap % window->taps * window->dilation - window->low;
    tap /= window->taps;
    int64_t first = brisk_ceil_div(brisk_max(0, -offset), window->stride);
    int64_t limit = brisk_min(window->output,
                              brisk_ceil_div(brisk_max(0, window->input - offset), window->stride));
    if (first >= limit) return false;
    output->first[axis] = first;
    output->limit[axis] = limit;
    input->first[axis] = first * window->stride + offset;
    input->limit[axis] = (limit - 1) * window->stride + offset + 1;
    input->stride[axis] = window->stride;
  }
  return true;
}

static bool is_plain(const brisk_node_t* node) {
  const brisk_ints_t* attributes = node->attributes;
  for (int i = 0; i < node->type.rank - 2; i++) {
    int64_t size = attributes[BRISK_WINDOW_SIZE].at[i];
    int64_t low = attributes[BRISK_WINDOW_LOW].at[i];
    int64_t high = attributes[BRISK_WINDOW_HIGH].at[i];
    if (attributes[BRISK_WINDOW_DILATION].at[i] > 1 || brisk_min(low, high) < 0 ||
        brisk_max(low, high) >= size) {
      return false;
    }
  }
  return true;
}

brisk_value_t brisk_decompose_window_max_grad(brisk_graph_t* graph, const brisk_node_t* node) {
  if (is_plain(node)) return brisk_graph_append(graph, node);
  brisk_value_t x = node->inputs[0]->value;
  brisk_value_t maxima =
      brisk_graph_apply(graph, BRISK_OP_WINDOW_MAX, &x, 1, node->attributes, BRISK_WINDOW_SIZE + 1);
  brisk_geometry_t geometry = brisk_node_geometry(node);
  brisk_value_t zero = brisk_graph_scalar(graph, node->type.dtype, 0);
  brisk_value_t unclaimed = node->inputs[1]->value;
  brisk_value_t total = brisk_build_full(graph, &node->type, 0);
  int64_t taps = geometry.axes[0].taps * geometry.axes[1].taps * geometry.axes[2].taps;
  for (int64_t tap = 0; tap < taps && !graph->status; tap++) {
    part_t input = all_of(&node->type);
    part_t output = all_of(brisk_node_input_type(node, 1));
    if (!narrow_to_tap(&geometry, tap, &input, &output)) continue;
    brisk_value_t read = take(graph, x, &input);
    brisk_value_t wins = brisk_graph_binary(
        graph, BRISK_OP_OR, brisk_graph_binary(graph, BRISK_OP_NE, read, read),
        brisk_graph_binary(graph, BRISK_OP_EQ, read, take(graph, maxima, &output)));
    brisk_value_t claimed = brisk_build_select(graph, wins, take(graph, unclaimed, &output), zero);
    total = brisk_graph_binary(graph, BRISK_OP_ADD, total, put(graph, claimed, &input));
    unclaimed = brisk_build_select(graph, put(graph, wins, &output), zero, unclaimed);
  }
  return total;
}
