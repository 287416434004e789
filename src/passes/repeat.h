#ifndef BRISK_PASSES_REPEAT_H_
#define BRISK_PASSES_REPEAT_H_

#include "ir/graph.h"

typedef struct {
  int turns;
  int batch_count;  // of the leading parameters, which are new in each turn
  bool stacks_outputs;
} brisk_repeat_t;

// A graph that does the work of several runs of `source`. Each parameter of the batch holds the
// rows of all turns, one turn after another. An output is that of the last turn, or else all of
// them along a new first axis.
BRISK_MUST_USE brisk_status_t brisk_graph_repeat(const brisk_graph_t* source,
                                                 const brisk_repeat_t* repeat,
                                                 brisk_graph_t** result);

#endif  // BRISK_PASSES_REPEAT_H_
