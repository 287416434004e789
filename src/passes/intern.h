// Common subexpression elimination: a set of nodes, keyed by what they compute. Start from {0}.
#ifndef BRISK_PASSES_INTERN_H_
#define BRISK_PASSES_INTERN_H_

#include "ir/graph.h"

typedef struct {
  const brisk_node_t** slots;
  size_t capacity;  // a power of two
  size_t count;
} brisk_interner_t;

// Like brisk_graph_append, but gives the earlier node if this interner has added an equal one.
brisk_value_t brisk_intern(brisk_interner_t* interner, brisk_graph_t* graph,
                           const brisk_node_t* draft);

void brisk_interner_release(brisk_interner_t* interner);

#endif  // BRISK_PASSES_INTERN_H_
