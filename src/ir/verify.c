#include "ir/graph.h"
#include "ir/infer.h"
#include "ir/type.h"

static bool is_among_first(const brisk_graph_t* graph, const brisk_node_t* node, int count) {
  return node->value >= 0 && node->value < count && graph->nodes.at[node->value] == node;
}

static brisk_status_t verify_node(const brisk_graph_t* graph, brisk_value_t value) {
  const brisk_node_t* node = graph->nodes.at[value];
  BRISK_REQUIRE(node->value == value, "is numbered %d", node->value);
  BRISK_REQUIRE((unsigned)node->op < BRISK_OP_COUNT, "has no op");
  for (int i = 0; i < node->input_count; i++) {
    BRISK_REQUIRE(is_among_first(graph, node->inputs[i], value),
                  "input %d is no earlier node of this graph", i);
  }
  BRISK_REQUIRE(node->op != BRISK_OP_PARAMETER || (node->parameter < graph->parameters.count &&
                                                   graph->parameters.at[node->parameter] == node),
                "is not in the list of parameters");
  brisk_type_t type;
  BRISK_TRY(brisk_node_infer(node, &type));
  BRISK_REQUIRE(brisk_type_equal(&type, &node->type), "is %s but should be %s",
                brisk_type_name(&node->type).text, brisk_type_name(&type).text);
  return BRISK_OK;
}

brisk_status_t brisk_graph_verify(const brisk_graph_t* graph) {
  if (graph->status) {
    return brisk_fail(brisk_status_code(graph->status), "%s", brisk_status_message(graph->status));
  }
  int count = graph->nodes.count;
  for (brisk_value_t value = 0; value < count; value++) {
    BRISK_TRY(brisk_status_prefix(verify_node(graph, value), "broken graph: node %%%d", value));
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    BRISK_REQUIRE(is_among_first(graph, graph->outputs.at[i], count),
                  "broken graph: output %d is no node of it", i);
  }
  for (int i = 0; i < graph->updates.count; i++) {
    const brisk_node_t* update = graph->updates.at[i];
    BRISK_REQUIRE(!update || (is_among_first(graph, update, count) &&
                              brisk_type_equal(&update->type, &graph->parameters.at[i]->type)),
                  "broken graph: the update of parameter %d does not fit it", i);
  }
  return BRISK_OK;
}
