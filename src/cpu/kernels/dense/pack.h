// Copies of a panel of `b` in the order that the micro-kernel reads it: one term after another,
// `pitch` floats apart, with the last vector of each filled up with zeros.
#ifndef BRISK_CPU_KERNELS_DENSE_PACK_H_
#define BRISK_CPU_KERNELS_DENSE_PACK_H_

#include "cpu/kernels/dense/nest.h"

#define pack_transposed ISA_SYMBOL(brisk_pack_transposed)

ALWAYS_INLINE void pack_term(const float* source, int64_t columns, float* packed) {
  int64_t j = 0;
  for (; j + LANES <= columns; j += LANES) vstore(packed + j, vload(source + j));
  if (j < columns) vstore(packed + j, vload_first(source + j, (int)(columns - j)));
}

// For a source whose terms are adjacent and whose columns lie `column_step` apart.
void pack_transposed(const float* source, int64_t column_step, int64_t terms, int64_t columns,
                     float* packed, int64_t pitch);

#endif  // BRISK_CPU_KERNELS_DENSE_PACK_H_
