#ifndef BRISK_CPU_LEGALIZE_H_
#define BRISK_CPU_LEGALIZE_H_

#include "ir/graph.h"

// Puts ops in the forms that the tuned kernels take: a product becomes a stack of matrices, 16-bit
// products, windows and scattered sums compute in float32, and an iota becomes a broadcast row.
BRISK_MUST_USE brisk_status_t brisk_cpu_legalize(const brisk_graph_t* source,
                                                 brisk_graph_t** result);

#endif  // BRISK_CPU_LEGALIZE_H_
