#ifndef BRISK_PASSES_SIMPLIFY_H_
#define BRISK_PASSES_SIMPLIFY_H_

#include "ir/graph.h"

// Drops dead code and ops that do nothing, merges equal nodes and chains of views, folds scalar
// constants, and moves arithmetic ahead of the broadcasts that feed it. It never reorders float
// arithmetic, and NaN, infinity and the sign of zero come out as they would have.
//
// It also drops BRISK_OP_STOP_GRADIENT and BRISK_OP_CUSTOM_GRADIENT, so take gradients first. It
// leaves the bodies of loops to the device that compiles them.
BRISK_MUST_USE brisk_status_t brisk_graph_simplify(const brisk_graph_t* source,
                                                   brisk_graph_t** result);

#endif  // BRISK_PASSES_SIMPLIFY_H_
