// Both kinds of loop, as StableHLO's while. What a loop does not change, its body takes from
// outside.
#include "pjrt/stablehlo/ops.h"

// The while's operands are the turn's number, the body's state, and what is gathered for results.
typedef struct {
  const brisk_node_t* node;
  const hlo_value_t* inputs;
  int* places;                    // of each parameter among those operands, or 0 if it is not state
  const brisk_node_t** gathered;  // by place: the result that it is for, or NULL
  int count;
} loop_t;

static hlo_value_t index_constant(hlo_t* hlo, int64_t number) {
  return hlo_constant(hlo, &(brisk_type_t){.dtype = BRISK_INT32}, &(int32_t){(int32_t)number});
}

// Appends the indices of one slice of `stack` to the operands, and gives the slice's type.
static brisk_type_t address(hlo_t* hlo, const hlo_value_t* stack, hlo_value_t index,
                            hlo_value_t* indices) {
  hlo_value_t zero = index_constant(hlo, 0);
  for (int axis = 0; axis < stack->type.rank; axis++) indices[axis] = axis ? zero : index;
  brisk_type_t slice = stack->type;
  slice.shape[0] = 1;
  return slice;
}

static hlo_value_t take_slice(hlo_t* hlo, hlo_value_t stack, hlo_value_t index) {
  hlo_value_t operands[1 + BRISK_MAX_RANK] = {stack};
  hlo_value_t slice = {.type = address(hlo, &stack, index, operands + 1)};
  hlo_op_t op = hlo_begin(hlo, "dynamic_slice", &slice, 1, operands, 1 + stack.type.rank);
  hlo_array_attribute(hlo, &op, "slice_sizes", brisk_type_shape(&slice.type));
  hlo_end(hlo, &op, &slice, 1);
  return hlo_reshape(hlo, slice, (brisk_ints_t){stack.type.shape + 1, stack.type.rank - 1});
}

static hlo_value_t put_slice(hlo_t* hlo, hlo_value_t stack, hlo_value_t index, hlo_value_t slice) {
  hlo_value_t operands[2 + BRISK_MAX_RANK] = {stack};
  brisk_type_t type = address(hlo, &stack, index, operands + 2);
  operands[1] = hlo_reshape(hlo, slice, brisk_type_shape(&type));
  return hlo_op(hlo, "dynamic_update_slice", &stack.type, operands, 2 + stack.type.rank);
}

static hlo_value_t gather_result(hlo_t* hlo, const brisk_node_t* result, hlo_value_t so_far,
                                 hlo_value_t index, const hlo_value_t* values) {
  const brisk_graph_t* body = result->inputs[0]->body;
  int64_t kind = brisk_node_int(result, BRISK_RESULT_KIND);
  const brisk_node_list_t* list =
      brisk_result_is_of_output(kind) ? &body->outputs : &body->parameters;
  hlo_value_t value = values[list->at[brisk_node_int(result, BRISK_RESULT_INDEX)]->value];
  if (kind != BRISK_LOOP_SUM) return put_slice(hlo, so_far, index, value);
  return hlo_binary(hlo, "add", so_far, hlo_convert(hlo, value, so_far.type.dtype));
}

static void write_turn(hlo_t* hlo, const loop_t* loop, hlo_value_t* state) {
  const brisk_node_t* node = loop->node;
  const brisk_graph_t* body = node->body;
  bool is_scan = node->op == BRISK_OP_SCAN;
  hlo_value_t index = state[0];
  if (is_scan && brisk_node_int(node, BRISK_SCAN_REVERSE)) {
    hlo_value_t last = index_constant(hlo, brisk_node_int(node, BRISK_SCAN_LENGTH) - 1);
    index = hlo_binary(hlo, "subtract", last, index);
  }
  hlo_value_t* arguments = hlo_allocate(hlo, node->input_count);
  if (!arguments) return;
  for (int i = 0; i < node->input_count; i++) {
    arguments[i] = loop->places[i] ? state[loop->places[i]] : loop->inputs[i];
    if (is_scan && i < brisk_node_int(node, BRISK_SCAN_SEQUENCES)) {
      arguments[i] = take_slice(hlo, arguments[i], index);
    }
  }
  const hlo_value_t* values = hlo_write_graph(hlo, body, arguments);
  if (!values) return;
  for (int i = 0; i < node->input_count; i++) {
    const brisk_node_t* update = body->updates.at[i];
    if (update) state[loop->places[i]] = values[update->value];
  }
  for (int i = 0; i < loop->count; i++) {
    if (loop->gathered[i])
      state[i] = gather_result(hlo, loop->gathered[i], state[i], index, values);
  }
  state[0] = hlo_binary(hlo, "add", state[0], index_constant(hlo, 1));
}

// Takes `state` from before the first turn to after the last.
static void write_while(hlo_t* hlo, const loop_t* loop, hlo_value_t* state) {
  hlo_value_t* first = hlo_allocate(hlo, loop->count);
  hlo_value_t* inner = hlo_allocate(hlo, loop->count);
  if (!first || !inner) return;
  for (int i = 0; i < loop->count; i++) first[i] = inner[i] = state[i];
  hlo_op_t op = hlo_begin(hlo, "while", state, loop->count, first, loop->count);
  hlo_print(hlo, " (");
  hlo_begin_region(hlo, inner, loop->count);
  hlo_value_t goes_on;
  if (loop->node->op == BRISK_OP_SCAN) {
    hlo_value_t length = index_constant(hlo, brisk_node_int(loop->node, BRISK_SCAN_LENGTH));
    goes_on = hlo_compare(hlo, "LT", inner[0], length);
  } else {
    goes_on = loop->places[0] ? inner[loop->places[0]] : loop->inputs[0];
  }
  hlo_end_region(hlo, &goes_on, 1);
  hlo_print(hlo, ", ");
  hlo_begin_region(hlo, inner, loop->count);
  write_turn(hlo, loop, inner);
  hlo_end_region(hlo, inner, loop->count);
  hlo_print(hlo, ")");
  hlo_end(hlo, &op, state, loop->count);
}

static bool is_result_of(const brisk_node_t* result, const brisk_node_t* node) {
  return result->op == BRISK_OP_LOOP_RESULT && result->inputs[0] == node;
}

static bool is_final(const brisk_node_t* result) {
  return brisk_node_int(result, BRISK_RESULT_KIND) == BRISK_LOOP_FINAL;
}

static hlo_value_t nothing_gathered(hlo_t* hlo, const brisk_node_t* result) {
  brisk_type_t type = result->type;
  bool is_sum = brisk_node_int(result, BRISK_RESULT_KIND) == BRISK_LOOP_SUM;
  if (is_sum && type.dtype != BRISK_FLOAT64) type.dtype = BRISK_FLOAT32;
  return hlo_zeros(hlo, &type);
}

void hlo_write_loop(hlo_t* hlo, const brisk_graph_t* graph, const brisk_node_t* node,
                    const hlo_value_t* inputs, hlo_value_t* values) {
  // The turn, each input's state and history, and each output's stack and sum.
  int most = 1 + 2 * (node->input_count + node->body->outputs.count);
  loop_t loop = {node, inputs, brisk_arena_allocate(&hlo->arena, node->input_count, sizeof(int)),
                 (const brisk_node_t**)brisk_arena_allocate(&hlo->arena, most, sizeof(void*)), 0};
  hlo_value_t* state = hlo_allocate(hlo, most);
  hlo->text.failed |= !loop.places || !loop.gathered;
  if (!state || !loop.places || !loop.gathered) return;
  state[loop.count++] = index_constant(hlo, 0);
  for (int i = 0; i < node->input_count; i++) {
    if (!node->body->updates.at[i]) continue;
    loop.places[i] = loop.count;
    state[loop.count++] = inputs[i];
  }
  for (int value = node->value; value < graph->nodes.count; value++) {
    const brisk_node_t* result = graph->nodes.at[value];
    if (!is_result_of(result, node) || is_final(result)) continue;
    loop.gathered[loop.count] = result;
    state[loop.count++] = nothing_gathered(hlo, result);
  }
  if (node->op == BRISK_OP_WHILE || brisk_node_int(node, BRISK_SCAN_LENGTH) > 0) {
    write_while(hlo, &loop, state);
  }
  for (int i = 0; i < loop.count; i++) {
    const brisk_node_t* result = loop.gathered[i];
    if (result) values[result->value] = hlo_convert(hlo, state[i], result->type.dtype);
  }
  for (int value = node->value; value < graph->nodes.count; value++) {
    const brisk_node_t* result = graph->nodes.at[value];
    if (!is_result_of(result, node) || !is_final(result)) continue;
    int64_t index = brisk_node_int(result, BRISK_RESULT_INDEX);
    values[value] = loop.places[index] ? state[loop.places[index]] : inputs[index];
  }
}
