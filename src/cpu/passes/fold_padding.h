// Zeros that were padded on for a convolution become its own padding, which costs nothing.
#ifndef BRISK_CPU_PASSES_FOLD_PADDING_H_
#define BRISK_CPU_PASSES_FOLD_PADDING_H_

#include "ir/graph.h"

// Adds the node, as part of a rewrite. That covers all three passes of a convolution.
brisk_value_t brisk_append_with_padding_folded(brisk_graph_t* graph, const brisk_node_t* draft);

#endif  // BRISK_CPU_PASSES_FOLD_PADDING_H_
