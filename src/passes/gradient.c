// Reverse-mode differentiation: brisk_graph_gradient.
#include "ir/op_table.h"
#include "passes/gradient_rules.h"

typedef struct {
  bool varies;  // with one of the values that the gradient is taken for
  brisk_value_t gradient;
} tape_entry_t;

static brisk_value_t edge_gradient(const brisk_edge_t* edge) {
  switch (brisk_node_family(edge->node)) {
    case BRISK_FAMILY_ELEMENTWISE: return brisk_elementwise_gradient(edge);
    case BRISK_FAMILY_WINDOW: return brisk_window_gradient(edge);
    default: return brisk_structural_gradient(edge);
  }
}

static void mark_varying(const brisk_graph_t* graph, int node_count, tape_entry_t* tape) {
  for (int value = 0; value < node_count; value++) {
    const brisk_node_t* node = graph->nodes.at[value];
    tape[value].gradient = BRISK_NO_VALUE;
    if (!brisk_dtype_is_float(node->type.dtype)) continue;
    for (int i = 0; i < node->input_count; i++) {
      tape[value].varies |= tape[node->inputs[i]->value].varies;
    }
  }
}

static void propagate(brisk_graph_t* graph, const brisk_node_t* node, tape_entry_t* tape) {
  graph->label = node->label;
  // Weights tend to be later inputs. Taking their gradient first lets the activation die before
  // its own gradient is born.
  for (int i = node->input_count - 1; i >= 0; i--) {
    tape_entry_t* entry = &tape[node->inputs[i]->value];
    if (!entry->varies) continue;
    brisk_value_t share =
        edge_gradient(&(brisk_edge_t){graph, node, i, tape[node->value].gradient});
    if (share == BRISK_NO_VALUE) continue;
    entry->gradient = entry->gradient == BRISK_NO_VALUE
                          ? share
                          : brisk_graph_binary(graph, BRISK_OP_ADD, entry->gradient, share);
  }
}

static brisk_status_t check_request(brisk_graph_t* graph, brisk_value_t loss,
                                    const brisk_value_t* values, int count) {
  const brisk_type_t* type = &brisk_graph_node(graph, loss)->type;
  if (type->rank != 0 || !brisk_dtype_is_float(type->dtype)) {
    return brisk_fail(BRISK_CODE_INVALID_ARGUMENT,
                      "gradient: the loss must be a float scalar, got %s",
                      brisk_type_name(type).text);
  }
  for (int i = 0; i < count; i++) {
    type = &brisk_graph_node(graph, values[i])->type;
    if (brisk_dtype_is_float(type->dtype)) continue;
    return brisk_fail(BRISK_CODE_INVALID_DTYPE, "gradient: only floats have one, got %s",
                      brisk_type_name(type).text);
  }
  return BRISK_OK;
}

void brisk_graph_gradient(brisk_graph_t* graph, brisk_value_t loss, const brisk_value_t* values,
                          int count, brisk_value_t* gradients) {
  brisk_arena_t arena = {0};
  int node_count = graph->nodes.count;
  tape_entry_t* tape = brisk_arena_allocate(&arena, node_count, sizeof *tape);
  brisk_graph_fail(graph, tape ? check_request(graph, loss, values, count)
                               : brisk_out_of_memory("the gradient"));
  if (tape && !graph->status) {
    for (int i = 0; i < count; i++) tape[values[i]].varies = true;
    mark_varying(graph, node_count, tape);

    const char* label = graph->label;
    tape[loss].gradient = brisk_graph_scalar(graph, graph->nodes.at[loss]->type.dtype, 1);
    for (int value = loss; value >= 0 && !graph->status; value--) {
      if (tape[value].gradient != BRISK_NO_VALUE) propagate(graph, graph->nodes.at[value], tape);
    }
    graph->label = label;

    for (int i = 0; i < count; i++) {
      brisk_value_t gradient = tape[values[i]].gradient;
      const brisk_type_t* type = &graph->nodes.at[values[i]]->type;
      gradients[i] = gradient == BRISK_NO_VALUE ? brisk_build_full(graph, type, 0) : gradient;
    }
  }
  for (int i = 0; graph->status && i < count; i++) gradients[i] = BRISK_NO_VALUE;
  brisk_arena_release(&arena);
}
