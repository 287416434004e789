// The derivative of each op, as ops.
#ifndef BRISK_PASSES_GRADIENT_RULES_H_
#define BRISK_PASSES_GRADIENT_RULES_H_

#include "ir/builder.h"

// One edge of the backward pass: from `node`, whose gradient is `upstream`, to a float input.
typedef struct {
  brisk_graph_t* graph;
  const brisk_node_t* node;
  int input;
  brisk_value_t upstream;
} brisk_edge_t;

// Each gives the edge's share of that input's gradient, or BRISK_NO_VALUE if it is always zero.
brisk_value_t brisk_elementwise_gradient(const brisk_edge_t* edge);
brisk_value_t brisk_window_gradient(const brisk_edge_t* edge);
brisk_value_t brisk_structural_gradient(const brisk_edge_t* edge);  // all the other families

#endif  // BRISK_PASSES_GRADIENT_RULES_H_
